"""Runs a driver in a process of its own, so that its engine can have its own devices and environment variables.

A driver builds a vLLM engine and sends requests to it. `Remote` passes each call over a pipe to the driver in the other
process. That process steps its engine all the time, as a server does, and keeps the outputs until they are fetched.
"""

from __future__ import annotations

import logging
import multiprocessing
import os
import sys
from collections.abc import Mapping
from typing import Any

from ..exceptions import EngineCondition, PrefillEngineFailed, ServerFailed
from ..protocol.requests import Output
from ..protocol.wire import Arguments
from .protocol import Driver

IDLE_SECONDS = 0.005


class Remote:
    """It has the methods of `Driver`. The constructor returns once the engine is built."""

    def __init__(self, driver: type[Driver], arguments: Arguments, variables: Mapping[str, str | None]) -> None:
        """`variables` are the changes to the environment of the new process. None removes a variable."""
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, driver, arguments))
        # The new process must have them from its start, because libraries read some as they are loaded.
        before = {name: os.environ.get(name) for name in variables}
        _set_variables(variables)
        self._process.start()
        _set_variables(before)
        theirs.close()
        self._call("is_busy")

    def __getattr__(self, method: str) -> Any:
        return lambda *args: self._call(method, *args)

    def close(self) -> None:
        self._call("close")
        self._process.join()
        if self._process.exitcode:
            raise PrefillEngineFailed(f"its process ended with return code {self._process.exitcode}")

    def _call(self, method: str, *args: Any) -> Any:
        try:
            self._pipe.send((method, args))
            # The engine's own processes may have inherited the pipe, which then stays open after a crash.
            while self._process.is_alive() and not self._pipe.poll(1):
                pass
            answer = self._pipe.recv() if self._pipe.poll() else EOFError()
        except (OSError, EOFError) as error:
            answer = error
        if isinstance(answer, EngineCondition):
            raise PrefillEngineFailed(str(answer)) if isinstance(answer, ServerFailed) else answer
        if isinstance(answer, Exception):
            self._process.join()
            raise PrefillEngineFailed(f"its process ended with return code {self._process.exitcode}")
        return answer


def _set_variables(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        os.environ.pop(name, None)
        os.environ.update({} if value is None else {name: value})


def _serve(pipe: Any, driver_class: type[Driver], arguments: Arguments) -> None:
    returncode = 0
    try:
        driver = driver_class(arguments)
        _answer_calls(pipe, driver)
    except Exception:
        returncode = 1
        logging.getLogger("vllm_matrix.engine").exception("the prefill engine failed")
    sys.stdout.flush()
    sys.stderr.flush()
    # After an error, a normal exit would wait for the engine's own processes. After a clean shutdown of an engine with
    # Mooncake's connector, it has been seen to end in a segmentation fault.
    os._exit(returncode)


def _answer_calls(pipe: Any, driver: Driver) -> None:
    finished: dict[str, Output] = {}
    method = None
    while method != "close":
        answer: Any = None
        try:
            # An idle engine in this process must take steps too. Only then does its connector send and free blocks.
            while not pipe.poll(0 if driver.is_busy() else IDLE_SECONDS):
                finished.update(driver.step() if driver.is_busy() or driver.in_process() else {})
        except EngineCondition as condition:
            answer = condition
        try:
            method, args = pipe.recv()
        except EOFError:  # The other process has died, and its end is the failure.
            return
        try:
            if not answer and method == "step":
                answer, finished = finished | (driver.step() if driver.is_busy() else {}), {}
            elif not answer:
                answer = getattr(driver, method)(*args)
        except EngineCondition as condition:
            # An exception loses its cause on its way through the pipe.
            answer = type(condition)(str(condition.__cause__ or condition))
        pipe.send(answer)
