"""What every process of a job leaves for the parent: errors that it logged, workers that it lost, and its stacks.

When a worker fails, vLLM logs the real error there and raises only a generic one in the caller. Taking the error
from the log record keeps its class and its causes, which the log's text would not.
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

FOLDER = "MATRIX_NOTES"
INCIDENTS = "incidents.jsonl"
STACKS = "stacks.txt"
# Ignored by default, so the parent can send it to every process of a job, whether or not that is Python.
STACK_SIGNAL = signal.SIGURG
MAX_TEXT = 8000
MAX_CHAIN = 8
MAX_LOGGED = 50

# An error that surfaces in these is someone else's: they make a contract's calls, raise as its stubs must, and stand
# between vLLM and a vendor's compiled methods.
_PASSING_ON = (
    f"{__package__}.contract.",
    f"{__package__}.jobs.contract",
    f"{__package__}.readback.activity",
    f"{__package__}.readback.replays",
    __name__,
)
_logged = itertools.count()


def describe(error: BaseException) -> Raised:
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in chain:
        chain.append(link)
        link = link.__cause__ or (None if link.__suppress_context__ else link.__context__)
    return Raised([_one(link) for link in chain[:MAX_CHAIN]])


def _one(error: BaseException) -> Error:
    if type(error).__name__.startswith("RayTaskError"):
        # Ray raises a worker's error in the caller under a class of its own, with the traceback as its message.
        remote = vars(error)
        text = remote.get("traceback_str") or str(error)
        return dataclasses.replace(
            _one(remote["cause"]), traceback=clipping.tail(text, MAX_TEXT), written=origin.is_written_in(text)
        )
    return Error(
        type=type(error).__name__,
        bases=[base.__name__ for base in type(error).__mro__[1:-1]],
        message=clipping.head(str(error), MAX_TEXT),
        traceback=clipping.tail("".join(traceback.format_tb(error.__traceback__)), MAX_TEXT),
        ours=isinstance(error, Exception) and not isinstance(error, EngineCondition) and _raised_by_us(error),
        written=origin.is_written(error),
    )


def _raised_by_us(error: Exception) -> bool:
    """The standard library raises on behalf of whoever called it."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    callers = [frame for frame in frames if not origin.in_standard_library(frame.f_code.co_filename)]
    module = str(callers[-1].f_globals.get("__name__")) if callers else ""
    return module.startswith(f"{__package__}.") and not module.startswith(_PASSING_ON)


def _write(incident: Incident) -> None:
    if FOLDER in os.environ:
        with contextlib.suppress(OSError), Path(os.environ[FOLDER], INCIDENTS).open("ab", buffering=0) as file:
            file.write(wire.encode(incident))


def watch() -> None:
    """Start recording incidents in this process and those that it forks."""
    faulthandler.enable(file=2)
    if FOLDER in os.environ:
        stacks = os.open(Path(os.environ[FOLDER], STACKS), os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        faulthandler.register(STACK_SIGNAL, file=stacks)
    _watch_once()


@functools.cache
def _watch_once() -> None:
    """A fork inherits these wrappers."""
    _watch_log_records()
    _watch_worker_exits()
    _watch_signals()


def _watch_log_records() -> None:
    make_record = logging.getLogRecordFactory()

    def noting(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        error = record.exc_info[1] if isinstance(record.exc_info, tuple) else None
        if record.levelno >= logging.ERROR and error is not None and next(_logged) < MAX_LOGGED:
            text = clipping.head(record.getMessage(), MAX_TEXT)
            _write(Logged(time.monotonic(), os.getpid(), record.name, text, describe(error)))
        return record

    logging.setLogRecordFactory(noting)


def _watch_worker_exits() -> None:
    """A worker that dies by a signal logs nothing, so note the return code where its parent learns it."""
    poll = multiprocessing.popen_fork.Popen.poll

    def noting(self: Any, *args: Any, **kwargs: Any) -> int | None:
        known = self.returncode is not None
        code = poll(self, *args, **kwargs)
        if code and not known:
            _write(Exited(time.monotonic(), self.pid, code))
        return code

    multiprocessing.popen_fork.Popen.poll = noting  # type: ignore[method-assign]


def _watch_signals() -> None:
    """vLLM kills a worker that is slow to stop (`_ensure_worker_termination`), which is no crash of that worker."""
    kill = os.kill

    def noting(pid: int, number: int) -> None:
        if number and pid != os.getpid():
            _write(Signalled(time.monotonic(), pid, int(number)))
        kill(pid, number)

    os.kill = noting
