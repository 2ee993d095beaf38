"""How the process that runs cases talks to the one that records them: by a call, or across an xdist gateway."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, cast

import pytest

from harness.plugin.messages import (
    Agenda,
    CannotGoOn,
    CaseFinished,
    CaseUnderWay,
    Collected,
    Noted,
    PhaseBegan,
    Stop,
    UnitsLost,
    decode,
    encode,
)

CHANNEL = "matrix_channel"

Responder = Callable[[str, str | None], str]
"""Answers a request's text, given the id of the xdist worker that sent it, if one did."""


@dataclass(frozen=True)
class Link:
    """A call returns once its message has been acted on, so a finished case is on disk before the next one starts."""

    exchange: Callable[[str], str]
    remote: bool

    def ask_for_agenda(self, collected: Collected) -> Agenda | Stop:
        return cast(Agenda | Stop, decode(self.exchange(encode(collected)), Agenda, Stop))

    def tell(self, news: PhaseBegan | CaseUnderWay | CaseFinished | CannotGoOn) -> Noted | Stop:
        return cast(Noted | Stop, decode(self.exchange(encode(news)), Noted, Stop))

    def share_lost(self, units: Mapping[str, str]) -> Mapping[str, str]:
        """Returns all the units that the run has lost."""
        answer = decode(self.exchange(encode(UnitsLost(units=dict(units)))), UnitsLost, Stop)
        return answer.units if isinstance(answer, UnitsLost) else units


def within_process(respond: Responder) -> Link:
    """Messages go as text here too, so they are validated alike and neither side holds the other's records."""
    return Link(lambda text: respond(text, None), remote=False)


def from_worker(config: pytest.Config) -> Link:
    channel = config.workerinput.pop(CHANNEL)  # type: ignore[attr-defined]
    # execnet stops a worker whose controller has died with SIGINT, which a shell's background job ignores.
    if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)

    def exchange(text: str) -> str:
        try:
            channel.send(text)
            return str(channel.receive())
        except (OSError, EOFError):
            return encode(Stop(reason="the controlling pytest is gone"))

    return Link(exchange, remote=True)


def serve_worker(node: Any, respond: Responder) -> None:
    """Give an xdist worker a channel of its own. Its messages arrive on the gateway's thread."""
    channel = node.workerinput[CHANNEL] = node.gateway.newchannel()
    worker = node.gateway.id
    channel.setcallback(lambda text: channel.send(respond(text, worker)))
