"""Tests that a seed makes a request repeat, and that the `n` completions of one request differ.

A sample is one generated sequence. `SEEDS` names the group of requests (the step) in which each seeded request is sent
twice: alone, and in a crowd.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from harness import Findings, Sample, ScoredSamples

from .draws import DECISIVE_NATS
from .requests import SEEDS

MIN_REPEATED_SHARE = 0.5
"""The share of seeded requests that must repeat. In another batch, rounding can change a draw at a near-tie."""
LEAST_NEAR_TIE_CHANCE = 1e-4
"""The sampler's own arithmetic may round differently too, even where the logprobs are equal."""


def judge_seeds(scored: ScoredSamples, speculates: bool) -> Findings:
    # Both map a request to its samples: one for each time that it was sent, or one for each of its completions.
    repeats: dict[str, list[Sample]] = {}
    completions: dict[str, list[Sample]] = {}
    for sample, _ in scored.pairs:
        parameters = sample.request.sampling
        if sample.step == SEEDS and parameters.keys() & {"n", "seed"}:
            (completions if "n" in parameters else repeats).setdefault(repr(sample.request), []).append(sample)
    repeated = sum(map(_are_all_equal, repeats.values()))
    # Under speculation, the random numbers that a request uses up depend on how many of its drafts fit into the batch.
    nats = 0 if speculates else sum(_against_near_ties(samples[0], samples[-1]) for samples in repeats.values())
    if repeated < MIN_REPEATED_SHARE * len(repeats) or nats > DECISIVE_NATS:
        return Findings.wrong_output(f"only {repeated} of {len(repeats)} requests repeated under their seeds", SEEDS)
    if any(map(_are_all_equal, completions.values())):
        return Findings.wrong_output("a request's n completions are all the same", SEEDS)
    return Findings()


def _against_near_ties(first: Sample, second: Sample) -> float:
    """How much likelier two runs of a request are if a seed fails half of the time than if only near-ties differ.

    The result is in nats. A draw changes about as often as the engine's two sets of scaled logprobs differ.
    """
    for one, other, row, other_row in zip(first.tokens, second.tokens, first.logprobs, second.logprobs):
        moved = max((abs(row[token] - other_row[token]) for token in row.keys() & other_row.keys()), default=math.inf)
        chance = 2 * moved / first.request.sampling["temperature"] + LEAST_NEAR_TIE_CHANCE
        if one != other:
            return math.log(0.5 + 0.5 / min(chance * len(first.tokens), 1))
    return math.log(0.5)


def _are_all_equal(samples: Sequence[Sample]) -> bool:
    return all(each.tokens == samples[0].tokens for each in samples)
