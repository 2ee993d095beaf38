"""Captures what a call logs and prints, so that a test of a plugin's function can check it."""

from __future__ import annotations

import contextlib
import io
import logging
import sys
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def capturing(lines: list[tuple[str, str]]) -> Iterator[None]:
    """Append each log record and printed line to `lines`, as its level and its text. A printed line's level is `print`.

    Records of every level are captured, however logging is configured. All of it still reaches the test's log.
    """
    logger: Any = logging.Logger
    originals = logger.isEnabledFor, logger.handle

    def handle(self: logging.Logger, record: logging.LogRecord) -> None:
        lines.append((record.levelname.lower(), record.getMessage()))
        print(logging.Formatter("%(levelname)s %(name)s: %(message)s").format(record), file=sys.stderr)

    printed = _Tee(sys.stdout)
    logger.isEnabledFor, logger.handle = lambda self, level: True, handle
    try:
        with contextlib.redirect_stdout(printed):
            yield
    finally:
        logger.isEnabledFor, logger.handle = originals
        lines += [("print", line) for line in printed.getvalue().splitlines()]


class _Tee(io.StringIO):
    """Keeps what is written to it, and passes it on to another stream."""

    def __init__(self, stream: Any) -> None:
        super().__init__()
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(text)
        return super().write(text)

    def fileno(self) -> int:
        return int(self._stream.fileno())
