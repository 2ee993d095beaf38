"""Whether sampled tokens fit the reference's distribution. docs/reference/workloads.md has the tests."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence

from harness.child.protocol.helpers import BEST, Position

FALSE_ALARM_RATE = 1e-6
"""Of one test, on an engine whose logits are exact."""
DECISIVE = -math.log(FALSE_ALARM_RATE)
"""By Ville's inequality, right draws favour any other distribution by so many nats only at that rate."""


def heed(drawn: Sequence[tuple[int, Position]], temperature: float, top_k: int) -> float:
    """How much likelier, in nats, these tokens are at their temperature than at 1. Any outside `top_k` is left out."""
    total = 0.0
    for token, position in drawn:
        best = dict(sorted(position.logprobs, key=lambda pair: -pair[1])[:top_k])
        if token in best:
            total += _logprob(token, best, temperature) - _logprob(token, best, 1)
    return total


def _logprob(token: int, logprobs: dict[int, float], temperature: float) -> float:
    return -math.log(sum(math.exp((each - logprobs[token]) / temperature) for each in logprobs.values()))


def misfit(drawn: Sequence[tuple[int, Position]], temperature: float, top_k: int) -> float:
    """From 0 to 1: how far these tokens are from draws with these settings."""
    chance = random.Random(0)
    return distance([quantile(token, position, temperature, top_k, chance) for token, position in drawn])


def quantile(token: int, position: Position, temperature: float, top_k: int, chance: random.Random) -> float:
    """Where a draw lies in its own distribution, best token first. Right draws are uniform here, whatever the text."""
    ranked = sorted(position.logprobs, key=lambda pair: -pair[1])
    if top_k:
        weights = {each: math.exp((logprob - position.best) / temperature) for each, logprob in ranked[:top_k]}
        total = sum(weights.values())
    else:
        # Only at temperature 1 do the best few tokens tell their shares of the whole. The rest count as one.
        weights = {each: math.exp(logprob) for each, logprob in ranked[:BEST]}
        total = 1
    before = 0.0
    for each, weight in weights.items():
        if each == token:
            return (before + chance.random() * weight) / total
        before += weight
    return (before + chance.random() * (total - before)) / total


def distance(quantiles: Sequence[float]) -> float:
    """Kolmogorov's, from the uniform distribution."""
    count = len(quantiles)
    return max(max(value - rank / count, (rank + 1) / count - value) for rank, value in enumerate(sorted(quantiles)))


def limit(count: int) -> float:
    """By the Dvoretzky-Kiefer-Wolfowitz inequality, which holds for any number of draws."""
    return math.sqrt(math.log(2 / FALSE_ALARM_RATE) / (2 * count))
