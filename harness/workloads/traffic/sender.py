"""Makes the requests of the `traffic` workload, sends them, and keeps what vLLM's workers saw meanwhile.

A step of the workload is a named group of requests, and an engine step is one forward pass. The reference is the
trusted model with which the output is compared.
"""

from __future__ import annotations

import itertools
import random
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from harness import Batch, Engine, Request, RequestsSeen, Step

from .sizes import Sizes

SHORT_LENGTHS = (3, 5, 2, 6, 4, 7)


class TooSlow(Exception):
    """The next requests would not end before the workload's deadline."""


class Sender:
    def __init__(self, engine: Engine, seed: int, is_short: bool, seconds: float) -> None:
        """`seconds` is the time after which no more requests may be running."""
        self.engine, self.seed, self.is_short = engine, seed, is_short
        self.sizes = Sizes.of(engine.configuration)
        self.random = random.Random(seed)
        self.sees_steps = engine.new_steps() is not None
        """Whether the workers' engine steps can be recorded."""
        self.steps: list[Step] = []
        """All engine steps of this workload."""
        self.last_steps: list[Step] = []
        """The engine steps of the last call of `send`."""
        self.seconds_per_token = 0.0
        """What a token of the next prompts is expected to take."""
        self._deadline = time.monotonic() + seconds
        self._source = engine.prompts(seed + 9)
        self._source.max_length = engine.configuration.max_model_len
        self._prompts: dict[tuple[int, int], list[int]] = {}
        self._salts = (f"{seed}-{number}" for number in itertools.count())

    def request(self, length: int, new_tokens: int, variant: int = 0, **sampling: Any) -> Request:
        """A request that the platform accepts, and that finds nothing in the prefix cache.

        Equal `length` and `variant` give an equal prompt, which the reference then scores only once. The request's
        `cache_salt` still makes the engine compute it anew, in other blocks.
        """
        new_tokens = max(1, min(new_tokens, self.sizes.longest - min(length, self.sizes.longest // 2)))
        length = max(1, min(length, self.sizes.longest - new_tokens))
        if (length, variant) not in self._prompts:
            self._prompts[length, variant] = self._source.cut(length, 1).prompt
        return Request(self._prompts[length, variant], new_tokens, {"cache_salt": next(self._salts), **sampling})

    def short_request(self, number: int, new_tokens: int, **sampling: Any) -> Request:
        """A request with one of a few short prompts. Consecutive numbers give different prompts."""
        return self.request(SHORT_LENGTHS[number % len(SHORT_LENGTHS)], new_tokens, **sampling)

    def send(self, step: str, requests: Sequence[Request]) -> Batch:
        """Play the requests as one trace. Raises `TooSlow` if there is no time for them."""
        # Requests with one salt share their prefix, which is computed once.
        lengths = {each.sampling["cache_salt"]: len(each.prompt) for each in requests if each.abort_after is None}
        if time.monotonic() + self.seconds_per_token * sum(lengths.values()) > self._deadline:
            raise TooSlow
        batch = self.engine.play(step, requests)
        self.last_steps = self.engine.new_steps() or []
        self.steps += self.last_steps
        return batch


def timed(requests: Sequence[Request], **timing: int) -> list[Request]:
    """The requests with fields such as `arrives` set."""
    fields: dict[str, Any] = dict(timing)
    return [replace(each, **fields) for each in requests]


def seen_in(steps: Sequence[Step]) -> list[RequestsSeen]:
    return [step.requests_seen for step in steps if step.requests_seen]
