"""Cuts prompts from one piece of prose, in lengths that fit the engine's configuration."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ..protocol.engine import Configuration
from ..protocol.requests import Request

SHORT_LENGTHS = (5, 9, 3, 7, 12, 4, 6, 8)
"""Together, eight such prompts fit one CUDA graph of the default sizes, as a prefill and as a batch of decodes."""
STARTS_PER_SEED = 41
"""Each seed skips this many more start offsets, so that different seeds give different prompts."""


class Prompts:
    """Each method returns a greedy request, whose prompt starts at another place in the text than the one before."""

    MAX_SCORED_TOKENS = 8192
    """The length of the longest request. Checking a longer one with Transformers on the CPU would take minutes."""

    def __init__(self, tokens: Sequence[int], configuration: Configuration, seed: int = 0) -> None:
        self._tokens = tokens
        self._starts = itertools.islice(start_offsets(tokens), seed * STARTS_PER_SEED, None)
        self._lengths = itertools.cycle(SHORT_LENGTHS)
        self._drafts = configuration.drafts
        """The number of speculative tokens."""
        self.max_length = min(configuration.max_model_len, self.MAX_SCORED_TOKENS)
        """The most tokens that a request can have, counting its prompt and its new tokens."""
        budget = configuration.max_num_batched_tokens
        self.can_split = configuration.enable_chunked_prefill and budget + 9 <= self.max_length
        """Whether a prompt that needs two engine steps fits into a request, together with 8 new tokens."""
        self.step_tokens = budget if self.can_split else min(256, self.max_length // 4)
        """The most tokens that one step of the engine takes. If no prompt can be split, a moderate number instead."""

    def cut(self, length: int, new_tokens: int) -> Request:
        """A request with a prompt of `length` tokens. The prompt is shorter if the request would not fit otherwise."""
        new_tokens = min(new_tokens, self.max_length - 1)
        length = max(1, min(length, self.max_length - new_tokens))
        start = next(self._starts)
        return Request([self._tokens[(start + offset) % len(self._tokens)] for offset in range(length)], new_tokens)

    def short(self, new_tokens: int, **sampling: Any) -> Request:
        """A request with a prompt of 3 to 12 tokens, and with these sampling parameters."""
        return replace(self.cut(next(self._lengths), new_tokens), sampling=sampling)

    def long(self) -> Request:
        """A request whose prompt needs two engine steps (forward passes).

        Sent after some short requests, its second chunk runs in the same engine step as their decodes.
        """
        request = self.cut(self.step_tokens + 4, 8)
        if not self._drafts:
            return request
        # An n-gram drafter proposes only text that it has seen before, so the prompt must repeat itself.
        repeating = itertools.islice(itertools.cycle(request.prompt[:24]), len(request.prompt))
        return replace(request, prompt=list(repeating))


def start_offsets(tokens: Sequence[int]) -> Iterator[int]:
    """Offsets all over the text, each with another first token, so that no two prompts share a prefix by accident."""
    offsets: dict[int, int] = {}
    for stride in range(len(tokens)):
        offset = stride * 97 % len(tokens)
        offsets.setdefault(tokens[offset], offset)
    return itertools.cycle(offsets.values())
