"""The child's end of the conversation with the parent: one JSON object a line."""

from __future__ import annotations

import json
import os
import socket
from typing import Any


def encode(message: dict[str, Any]) -> bytes:
    return json.dumps(message, default=repr).encode() + b"\n"


class Channel:
    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._socket = socket.socket(fileno=descriptor)
        self._lines = self._socket.makefile("rb")

    def send(self, event: str, **fields: Any) -> None:
        self._socket.sendall(encode({"event": event, **fields}))

    def receive(self) -> dict[str, Any]:
        message: dict[str, Any] = json.loads(self._lines.readline())
        return message

    def phase(self, name: str) -> None:
        """Start a phase, and with it the parent's deadline."""
        self.send("phase", name=name)
