"""Carries `messages` from an executor to the controller: by a function call, or over an xdist channel.

An executor runs cases (the tests of a matrix) in one pytest process. The controller, in the main process, stores their
results. Everything in a run's report folder comes through here. So secrets are masked in every request before it is
sent, and a new field of a result is safe by default.
"""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, cast

import pytest
from pydantic import BaseModel

from harness.masking.mask import Mask
from harness.masking.output import current_mask
from harness.plugin.messages import (
    Acknowledged,
    Agenda,
    CaseFinished,
    CaseProgress,
    Collected,
    FatalError,
    LinkMessage,
    PhaseBegan,
    Request,
    StopRun,
    UnitsLost,
    decode,
    encode,
)
from harness.results.redact import masked_record

CHANNEL = "matrix_channel"
"""The key of the channel in xdist's `workerinput`."""
# The controller matches these fields of a message against ids or status names, so they must arrive unchanged.
_IDENTIFIERS = frozenset({"nodeid", "case", "obstacle"})

Responder = Callable[[str, str | None], str]
"""Takes a request as text and the id of the xdist worker that sent it, if any. Returns the answer as text."""


@dataclass(frozen=True)
class Link:
    """An executor's end of the connection.

    Each method returns only when the controller has handled the request. So a finished case is on disk before the next
    one starts.
    """

    exchange: Callable[[str], str]
    remote: bool
    """Whether the controller is in another process."""
    _lock: threading.Lock = field(default_factory=threading.Lock)
    """A case that began early asks for the lost cards from another thread."""

    def ask_for_agenda(self, collected: Collected) -> Agenda | StopRun:
        """Report the selected cases, and get the order in which to run them."""
        return cast(Agenda | StopRun, decode(self._send(collected), Agenda, StopRun))

    def tell(self, news: PhaseBegan | CaseProgress | CaseFinished | FatalError) -> Acknowledged | StopRun:
        return cast(Acknowledged | StopRun, decode(self._send(news), Acknowledged, StopRun))

    def share_lost(self, units: Mapping[str, str]) -> Mapping[str, str]:
        """Report the cards that failed or disappeared here, each with the reason. Return those of the whole run."""
        answer = decode(self._send(UnitsLost(units=dict(units))), UnitsLost, StopRun)
        return answer.units if isinstance(answer, UnitsLost) else units

    def _send(self, request: Request) -> str:
        with self._lock:
            return self.exchange(encode(_masked(request, current_mask())))


def _masked(value: Any, mask: Mask) -> Any:
    """A copy of a message, or of any part of one, with its secrets masked. Keys are ids or paths, and stay."""
    if isinstance(value, LinkMessage):
        changes = {name: _masked(part, mask) for name, part in value if name not in _IDENTIFIERS}
        if isinstance(value, CaseProgress | CaseFinished) and (script := value.record.reproducer) in value.logs:
            # This script reproduces a failure. Its values were masked as it was written, and masking its code
            # could break it.
            changes["logs"][script] = value.logs[script]
        return value.model_copy(update=changes)
    if isinstance(value, BaseModel):
        return masked_record(value, mask)
    if isinstance(value, dict):
        return {key: _masked(item, mask) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, mask) for item in value]
    return mask.text(value) if isinstance(value, str) else value


def within_process(respond: Responder) -> Link:
    """The link for a run without xdist. It uses text too, so that both kinds of run behave the same."""
    return Link(lambda text: respond(text, None), remote=False)


def from_worker(config: pytest.Config) -> Link:
    """The link for an xdist worker, over the channel that `serve_worker` made for it."""
    channel = config.workerinput.pop(CHANNEL)  # type: ignore[attr-defined]
    # When the controller dies, execnet stops the worker with SIGINT. A shell's background job ignores that signal, so
    # the worker would go on running.
    if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)

    def exchange(text: str) -> str:
        try:
            channel.send(text)
            return str(channel.receive())
        except (OSError, EOFError):
            return encode(StopRun(reason="the controlling pytest is gone"))

    return Link(exchange, remote=True)


def serve_worker(node: Any, respond: Responder) -> None:
    """Give an xdist worker a channel of its own. Its messages arrive on the gateway's thread."""
    channel = node.workerinput[CHANNEL] = node.gateway.newchannel()
    worker = node.gateway.id
    channel.setcallback(lambda text: channel.send(respond(text, worker)))
