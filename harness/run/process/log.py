"""Collects what a child process prints, and keeps it within a fixed size."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence

HEAD_BYTES = 256 * 2**10
TAIL_BYTES = 768 * 2**10
LINE_BYTES = 64 * 2**10
"""How much of an unfinished line is kept, to be searched together with the next chunk."""


class Log:
    """Keeps the start and the end of the output, and drops the middle if it is too long.

    Every line is searched for the regular expressions in `patterns`, even a line that is then dropped.
    """

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        self._patterns = [re.compile(pattern) for pattern in patterns]
        self._head = bytearray()
        self._tail = bytearray()
        self._unfinished = b""
        self._dropped = 0
        self._awaited: Log | None = None
        self.matches: dict[str, str] = {}
        """The first line that each pattern matched."""

    def feed(self, chunk: bytes) -> None:
        if self._patterns:
            self._search(chunk)
        room = HEAD_BYTES - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        if (excess := len(self._tail) - TAIL_BYTES) > 0:
            del self._tail[:excess]
            self._dropped += excess

    def say(self, text: str) -> None:
        """Add a line from the harness itself."""
        self.feed(f"vllm-matrix: {text}\n".encode(errors="replace"))

    def text(self) -> str:
        if not self._dropped:
            return (self._head + self._tail).decode(errors="replace")
        # Cut between lines. Secrets such as tokens are masked before a log is stored, and half of one would be missed.
        head, tail = self._head.rpartition(b"\n")[0], self._tail.partition(b"\n")[2]
        return (head + b"\n[... about %d bytes left out ...]\n" % self._dropped + tail).decode(errors="replace")

    @contextlib.contextmanager
    def awaiting(self, other: Log) -> Iterator[None]:
        """Within this block, `so_far` also shows `other`, a log whose text the caller will add to this one later."""
        self._awaited = other
        try:
            yield
        finally:
            self._awaited = None

    def so_far(self) -> str:
        """Return the text so far, without an unfinished last line, which could hold half of a secret."""
        text = self.text() + (self._awaited.text() if self._awaited else "")
        return text[: max(text.rfind("\n"), text.rfind("\r")) + 1]

    def bytes_so_far(self) -> int:
        awaited = self._awaited.bytes_so_far() if self._awaited else 0
        return len(self._head) + len(self._tail) + self._dropped + awaited

    def _search(self, chunk: bytes) -> None:
        text = self._unfinished + chunk
        self._unfinished = text.rpartition(b"\n")[2][-LINE_BYTES:]
        lines = text.decode(errors="replace").splitlines()
        for pattern in self._patterns:
            if pattern.pattern not in self.matches and (line := next(filter(pattern.search, lines), None)) is not None:
                self.matches[pattern.pattern] = line.strip()
