"""How the process that runs cases talks to the one that records them: by a call, or across an xdist gateway."""

from __future__ import annotations

import json
import signal
import threading
from typing import Any, Protocol

import pytest

CHANNEL = "matrix_channel"
Message = dict[str, Any]


class Link(Protocol):
    def ask(self, message: Message) -> Message:
        """Returns once the message has been acted on, so a finished case is on disk before the next one starts."""


class RemoteLink:
    def __init__(self, config: pytest.Config) -> None:
        self._channel = config.workerinput.pop(CHANNEL)  # type: ignore[attr-defined]
        # execnet stops a worker whose controller has died with SIGINT, which a shell's background job ignores.
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def ask(self, message: Message) -> Message:
        try:
            self._channel.send(json.dumps(message))
            answer: Message = json.loads(self._channel.receive())
        except (OSError, EOFError):
            return {"stop": "the controlling pytest is gone"}
        return answer


def connect(node: Any, link: Link) -> None:
    """Give an xdist worker a channel of its own to `link`. Its messages arrive on the gateway's thread."""
    channel = node.workerinput[CHANNEL] = node.gateway.newchannel()
    worker = node.gateway.id
    channel.setcallback(lambda text: channel.send(json.dumps(link.ask({**json.loads(text), "worker": worker}))))
