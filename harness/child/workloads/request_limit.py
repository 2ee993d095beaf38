"""Fits a plan to a platform that admits less than its context. Spyre pads each prompt before it checks the length."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Optional

from ..protocol.requests import Request
from .text_plan import FULL, TextPlan

MOST_NEW_TOKENS = 256
"""A prompt that was cut is made up for with new tokens, which cost a step each."""

Refusal = Callable[[Request], Optional[str]]


@dataclass(frozen=True)
class RequestLimit:
    """The longest request that the platform admits, and what it says to a longer one."""

    prompt_tokens: int
    new_tokens: int
    refusal: str


def fit(plan: TextPlan, refusal: Refusal) -> tuple[TextPlan, RequestLimit | None]:
    longest = max((request for _, requests in plan.calls for request in requests), key=_length)
    said = refusal(longest)
    # An engine that admits no prompt at all states no limit of length. The workload then meets its error.
    if said is None or refusal(Request(longest.prompt[:1], longest.new_tokens)):
        return plan, None
    admitted = _lengthened(_shortened(longest, refusal), _length(longest), refusal)
    calls = [
        (step, [admitted if request is longest else _shortened(request, refusal) for request in requests])
        for step, requests in plan.calls
    ]
    not_run = dict(plan.not_run)
    if _length(admitted) < _length(longest):
        not_run.setdefault(FULL, f"the platform admits {_length(admitted):,} of the {_length(longest):,} tokens")
    return TextPlan(calls, not_run), RequestLimit(len(admitted.prompt), admitted.new_tokens, said)


def _length(request: Request) -> int:
    return len(request.prompt) + request.new_tokens


def _shortened(request: Request, refusal: Refusal) -> Request:
    def cut(length: int) -> Request:
        return Request(request.prompt[:length], request.new_tokens)

    return cut(_largest(1, len(request.prompt), lambda length: refusal(cut(length)) is None))


def _lengthened(request: Request, total: int, refusal: Refusal) -> Request:
    most = min(total - len(request.prompt), MOST_NEW_TOKENS)
    new_tokens = _largest(request.new_tokens, most, lambda count: refusal(Request(request.prompt, count)) is None)
    return Request(request.prompt, new_tokens)


def _largest(low: int, high: int, admitted: Callable[[int], bool]) -> int:
    """By bisection. `low` is taken to be admitted."""
    while low < high:
        middle = (low + high + 1) // 2
        if admitted(middle):
            low = middle
        else:
            high = middle - 1
    return low
