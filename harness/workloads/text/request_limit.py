"""Shortens the planned requests for a vLLM platform that accepts only requests shorter than `max_model_len`.

IBM's Spyre is one. It pads each prompt before it checks the length.

A plan has its requests in named groups, called steps. `FULL` is the step that fills the context. `steps_not_run`
reports what could not be verified, with the reason.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Optional

from harness import Request

from .plan import FULL, TextPlan

MAX_NEW_TOKENS = 256
"""What is cut from a prompt is made up for with new tokens. Each of those costs a forward pass, hence this limit."""

Refusal = Callable[[Request], Optional[str]]
"""Gives the engine's reason for not accepting a request, or None."""


@dataclass(frozen=True)
class RequestLimit:
    """The longest request that the platform accepts, and its message for a longer one."""

    prompt_tokens: int
    new_tokens: int
    refusal: str


def fit_to_platform(plan: TextPlan, refusal: Refusal) -> tuple[TextPlan, RequestLimit | None]:
    """Returns a plan whose requests the platform accepts, and the limit, if the platform has one."""
    longest = max((request for _, requests in plan.batches for request in requests), key=_length)
    message = refusal(longest)
    # If even a prompt of one token is refused, the length is not the reason. Sending the plan will show the error.
    if message is None or refusal(Request(longest.prompt[:1], longest.new_tokens)):
        return plan, None
    accepted = _with_more_new_tokens(_with_shorter_prompt(longest, refusal), _length(longest), refusal)
    batches = [
        (step, [accepted if request is longest else _with_shorter_prompt(request, refusal) for request in requests])
        for step, requests in plan.batches
    ]
    steps_not_run = dict(plan.steps_not_run)
    if _length(accepted) < _length(longest):
        steps_not_run[FULL] = f"the platform admits {_length(accepted):,} of the {_length(longest):,} tokens"
    return TextPlan(batches, steps_not_run), RequestLimit(len(accepted.prompt), accepted.new_tokens, message)


def _length(request: Request) -> int:
    return len(request.prompt) + request.new_tokens


def _with_shorter_prompt(request: Request, refusal: Refusal) -> Request:
    def cut(length: int) -> Request:
        return Request(request.prompt[:length], request.new_tokens)

    return cut(_largest(1, len(request.prompt), lambda length: refusal(cut(length)) is None))


def _with_more_new_tokens(request: Request, total: int, refusal: Refusal) -> Request:
    most = min(total - len(request.prompt), MAX_NEW_TOKENS)
    new_tokens = _largest(request.new_tokens, most, lambda count: refusal(Request(request.prompt, count)) is None)
    return Request(request.prompt, new_tokens)


def _largest(low: int, high: int, is_accepted: Callable[[int], bool]) -> int:
    """The largest accepted number, found by bisection. `low` is assumed to be accepted."""
    while low < high:
        middle = (low + high + 1) // 2
        if is_accepted(middle):
            low = middle
        else:
            high = middle - 1
    return low
