"""Cuts prompts from one piece of prose, sized by what the engine resolved."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..protocol.engine import Configuration
from ..protocol.requests import Request

LONGEST = 8192
"""The longest request. Beyond it the reference on the host takes minutes."""
_SHORT_LENGTHS = (5, 9, 3, 7, 12, 4, 6, 8)
"""All eight fit one graph of the harness's sizes, as a prefill and as decodes."""
_STARTS_PER_SEED = 41


def prose() -> str:
    return Path(__file__).with_name("prose.txt").read_text(encoding="utf-8")


class Prompts:
    def __init__(self, tokens: Sequence[int], configuration: Configuration, seed: int = 0) -> None:
        """Another `seed` gives other prompts."""
        self._tokens = tokens
        self._starts = itertools.islice(_starts(tokens), seed * _STARTS_PER_SEED, None)
        self._lengths = itertools.cycle(_SHORT_LENGTHS)
        self._drafts = configuration.drafts
        self.context = configuration.max_model_len
        budget = configuration.max_num_batched_tokens
        # A prompt of one token over the budget, with its 8 new tokens, must fit.
        self.chunked = configuration.enable_chunked_prefill and budget + 9 <= min(self.context, LONGEST)
        self.budget = budget if self.chunked else min(256, self.context // 4)
        """The most tokens that one step takes, or a like number where no prefill is split."""

    def cut(self, length: int, new_tokens: int) -> Request:
        new_tokens = min(new_tokens, self.context - 1)
        length = max(1, min(length, self.context - new_tokens, LONGEST))
        start = next(self._starts)
        return Request([self._tokens[(start + offset) % len(self._tokens)] for offset in range(length)], new_tokens)

    def short(self, new_tokens: int, **sampling: Any) -> Request:
        """Of another length each time."""
        return dataclasses.replace(self.cut(next(self._lengths), new_tokens), sampling=sampling)

    def long(self) -> Request:
        """Its last chunk shares a step with the decodes of the short ones that were sent before it."""
        request = self.cut(self.budget + 4, 8)
        if not self._drafts:
            return request
        # An n-gram drafter proposes only what it has seen before.
        repeating = itertools.islice(itertools.cycle(request.prompt[:24]), len(request.prompt))
        return dataclasses.replace(request, prompt=list(repeating))


def _starts(tokens: Sequence[int]) -> Iterator[int]:
    """Offsets all over the text at which different tokens stand, so that no two prompts share a prefix by accident."""
    offsets: dict[int, int] = {}
    for stride in range(len(tokens)):
        offset = stride * 97 % len(tokens)
        offsets.setdefault(tokens[offset], offset)
    return itertools.cycle(offsets.values())
