"""The child's end of the conversation with the parent."""

from __future__ import annotations

import os
import socket
from typing import TypeVar

# Importing a message's module is what lets it be decoded.
from .protocol import contract, discover, doctor, engine, fetch, packages, reference, transcript, wire  # noqa: F401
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
        message = wire.decode(self._lines.readline())
        if not isinstance(message, expected):
            raise TypeError(f"the parent sent {type(message).__name__}, where {expected.__name__} was due")
        return message

    def phase(self, name: str) -> None:
        self.send(Phase(name))
