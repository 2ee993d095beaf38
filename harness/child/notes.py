"""What every process of a job leaves for the parent: the errors that it met, and its stacks when asked.

When a worker fails, vLLM logs the real error there and raises only a generic one in the caller. Taking the error
from the log record keeps its class and its causes, which the log's text would not.
"""

from __future__ import annotations

import contextlib
import faulthandler
import json
import logging
import multiprocessing.popen_fork
import os
import signal
import time
import traceback
from pathlib import Path
from typing import Any

FOLDER = "MATRIX_NOTES"
ERRORS = "errors.jsonl"
STACKS = "stacks.txt"
# Ignored by default, so the parent can send it to every process of a job, whether or not that is Python.
STACK_SIGNAL = signal.SIGURG
MAX_TEXT = 8000
MAX_NOTES = 50

_written: list[object] = []
_hooked: list[object] = []


def describe(error: BaseException) -> dict[str, Any]:
    """An error as plain data, with the errors that it was raised from, outermost first."""
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in chain:
        chain.append(link)
        link = link.__cause__ or (None if link.__suppress_context__ else link.__context__)
    return {"time": time.monotonic(), "chain": [_one(link) for link in chain[:8]]}


def _one(error: BaseException) -> dict[str, Any]:
    return {
        "type": type(error).__name__,
        "bases": [base.__name__ for base in type(error).__mro__[1:-1]],
        "message": str(error)[:MAX_TEXT],
        "traceback": "".join(traceback.format_tb(error.__traceback__))[-MAX_TEXT:],
    }


def _note(**fields: Any) -> None:
    if FOLDER in os.environ and len(_written) < MAX_NOTES:
        _written.append(None)
        with contextlib.suppress(OSError), Path(os.environ[FOLDER], ERRORS).open("ab", buffering=0) as file:
            file.write(json.dumps(fields).encode() + b"\n")


def watch() -> None:
    """Start keeping notes in this process and those that it forks."""
    faulthandler.enable(file=2)
    if FOLDER in os.environ:
        stacks = os.open(Path(os.environ[FOLDER], STACKS), os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        faulthandler.register(STACK_SIGNAL, file=stacks)
    if not _hooked:
        _hooked.append(None)
        _watch_log_records()
        _watch_worker_exits()


def _watch_log_records() -> None:
    make_record = logging.getLogRecordFactory()

    def noting(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        error = record.exc_info[1] if isinstance(record.exc_info, tuple) else None
        if record.levelno >= logging.ERROR and error is not None:
            _note(logger=record.name, text=record.getMessage()[:MAX_TEXT], **describe(error))
        return record

    logging.setLogRecordFactory(noting)


def _watch_worker_exits() -> None:
    """A worker that dies by a signal logs nothing, so note the return code where its parent learns it."""
    poll = multiprocessing.popen_fork.Popen.poll

    def noting(self: Any, *args: Any, **kwargs: Any) -> int | None:
        known = self.returncode is not None
        code = poll(self, *args, **kwargs)
        if code and not known:
            _note(time=time.monotonic(), returncode=code)
        return code

    multiprocessing.popen_fork.Popen.poll = noting  # type: ignore[method-assign]
