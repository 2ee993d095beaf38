"""Records incidents in each process of a job: exceptions that were logged, workers that exited, and signals sent.

A job is one task that pytest's process gives to a child process, such as testing one engine.

When a worker fails, vLLM logs the real error in that worker, and raises only a generic one in the caller. The log
record still has the exception's class and its causes, which the log's text does not.

Each process appends its incidents to a file in the job's folder, where pytest's process reads them. It also writes its
Python stacks there when it gets `STACK_SIGNAL`.
"""

from __future__ import annotations

import contextlib
import dataclasses
import faulthandler
import functools
import itertools
import logging
import multiprocessing.popen_fork
import os
import signal
import time
import traceback
from pathlib import Path
from typing import Any

from . import clipping, origin
from .exceptions import EngineCondition
from .protocol import wire
from .protocol.common import Error, Exited, Incident, Logged, Raised, Signalled

JOB_FOLDER_VARIABLE = "MATRIX_JOB_FOLDER"
"""The environment variable that holds the path of the job's folder."""
INCIDENTS = "incidents.jsonl"
STACKS = "stacks.txt"
# A process ignores this signal by default, so it is safe to send to every process of a job, even one that is not
# Python.
STACK_SIGNAL = signal.SIGURG
MAX_TEXT = 8000
"""The most characters that are kept of a message or a traceback."""
MAX_CHAIN = 8
"""The most exceptions that are kept of a chain of causes."""
MAX_LOGGED = 50
"""The most logged exceptions that one process records."""

# An error in one of these modules is not a bug of the harness. They only call a plugin's code, raise what a test's stub
# was told to raise, or wrap a vendor's compiled methods, which leave no frame in a traceback.
_WRAPPER_MODULES = (
    f"{__package__}.contract.",
    f"{__package__}.jobs.contract",
    f"{__package__}.readback.activity",
    f"{__package__}.readback.replays",
    __name__,
)
_logged = itertools.count()


def describe(error: BaseException) -> Raised:
    """Return an exception and the chain of its causes, in the form that is sent to pytest's process."""
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in chain:
        chain.append(link)
        link = link.__cause__ or (None if link.__suppress_context__ else link.__context__)
    return Raised([_describe_one(link) for link in chain[:MAX_CHAIN]])


def _describe_one(error: BaseException) -> Error:
    if type(error).__name__.startswith("RayTaskError"):
        # Ray raises a worker's error in the caller under a class of its own, with the traceback as its message.
        remote = vars(error)
        text = remote.get("traceback_str") or str(error)
        return dataclasses.replace(
            _describe_one(remote["cause"]),
            traceback=clipping.tail(text, MAX_TEXT),
            is_explicit=origin.is_explicit_in(text),
        )
    return Error(
        type=type(error).__name__,
        bases=[base.__name__ for base in type(error).__mro__[1:-1]],
        message=clipping.head(str(error), MAX_TEXT),
        traceback=clipping.tail("".join(traceback.format_tb(error.__traceback__)), MAX_TEXT),
        raised_by_harness=isinstance(error, Exception)
        and not isinstance(error, EngineCondition)
        and _raised_by_harness(error),
        is_explicit=origin.is_explicit(error),
    )


def _raised_by_harness(error: Exception) -> bool:
    """Whether the harness's code raised the error, either directly or through a call of the standard library."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    callers = [frame for frame in frames if not origin.in_standard_library(frame.f_code.co_filename)]
    module = str(callers[-1].f_globals.get("__name__")) if callers else ""
    return module.startswith(f"{__package__}.") and not module.startswith(_WRAPPER_MODULES)


def _write(incident: Incident) -> None:
    if JOB_FOLDER_VARIABLE in os.environ:
        with (
            contextlib.suppress(OSError),
            Path(os.environ[JOB_FOLDER_VARIABLE], INCIDENTS).open("ab", buffering=0) as file,
        ):
            file.write(wire.encode(incident))


def watch() -> None:
    """Start recording incidents in this process and those that it forks."""
    faulthandler.enable(file=2)
    if JOB_FOLDER_VARIABLE in os.environ:
        stacks = os.open(Path(os.environ[JOB_FOLDER_VARIABLE], STACKS), os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        faulthandler.register(STACK_SIGNAL, file=stacks)
    _watch_once()


@functools.cache
def _watch_once() -> None:
    """Install the wrappers only once in a process, because a fork inherits them."""
    _watch_log_records()
    _watch_worker_exits()
    _watch_signals()


def _watch_log_records() -> None:
    """Record each exception that is logged at the level ERROR or above."""
    make_record = logging.getLogRecordFactory()

    def recording(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        error = record.exc_info[1] if isinstance(record.exc_info, tuple) else None
        if record.levelno >= logging.ERROR and error is not None and next(_logged) < MAX_LOGGED:
            text = clipping.head(record.getMessage(), MAX_TEXT)
            _write(Logged(time.monotonic(), os.getpid(), record.name, text, describe(error)))
        return record

    logging.setLogRecordFactory(recording)


def _watch_worker_exits() -> None:
    """Record each worker's return code where its parent process learns it. A killed worker logs nothing itself."""
    poll = multiprocessing.popen_fork.Popen.poll

    def recording(self: Any, *args: Any, **kwargs: Any) -> int | None:
        already_exited = self.returncode is not None
        code = poll(self, *args, **kwargs)
        if code and not already_exited:
            _write(Exited(time.monotonic(), self.pid, code))
        return code

    multiprocessing.popen_fork.Popen.poll = recording  # type: ignore[method-assign]


def _watch_signals() -> None:
    """Record the signals that this process sends to others.

    vLLM kills a worker that is slow to stop (`_ensure_worker_termination`). That must not be taken for a crash of the
    worker.
    """
    kill = os.kill

    def recording(pid: int, number: int) -> None:
        if number and pid != os.getpid():
            _write(Signalled(time.monotonic(), pid, int(number)))
        kill(pid, number)

    os.kill = recording
