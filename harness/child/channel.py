"""The child's end of the socket to pytest's process, which is its parent. Each message is one line of JSON."""

from __future__ import annotations

import os
import socket
from typing import TypeVar

from .protocol import all_messages, wire  # noqa: F401
from .protocol.common import Phase

M = TypeVar("M", bound=wire.Message)


class Channel:
    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._socket = socket.socket(fileno=descriptor)
        self._lines = self._socket.makefile("rb")

    def send(self, message: wire.Message) -> None:
        self._socket.sendall(wire.encode(message))

    def receive(self, expected: type[M]) -> M:
        """Wait for the next message. Raises `TypeError` if it is not of the `expected` type."""
        message = wire.decode(self._lines.readline())
        if not isinstance(message, expected):
            raise TypeError(f"the parent sent {type(message).__name__}, but the child expected {expected.__name__}")
        return message

    def phase(self, name: str) -> None:
        """Tell the parent that a phase, such as `import` or `build`, begins. Each phase has a separate timeout."""
        self.send(Phase(name))
