"""Lets a command finish when the reader of its output has gone, as in `vllm-matrix report ... | head -1`.

The rest of the output is dropped. The command still writes its files, and its exit code does not change.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any, TextIO, cast


@contextlib.contextmanager
def ignore_closed_pipes() -> Iterator[None]:
    """Within this context, writing to a closed standard output or standard error does nothing."""
    stdout, stderr = cast(TextIO, _PipeOutput(sys.stdout)), cast(TextIO, _PipeOutput(sys.stderr))
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        try:
            yield
        finally:
            # Python flushes at exit too, but a closed pipe would then change the exit code to 120.
            stdout.flush()
            stderr.flush()


class _PipeOutput:
    """A text stream that sends its output to the null device once its pipe is closed."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with self._dropping_output_if_closed():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._dropping_output_if_closed():
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @contextlib.contextmanager
    def _dropping_output_if_closed(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            null_device = os.open(os.devnull, os.O_WRONLY)
            os.dup2(null_device, self._stream.fileno())
            os.close(null_device)
