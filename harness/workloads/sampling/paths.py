"""Judges each of vLLM's sampling paths by itself: its draws must fit the distribution, and be independent.

vLLM picks the path by what the whole batch asks for, so each path has a step (a named group of requests) of its own. A
draw is one randomly sampled token. A sample is one generated sequence. Its score has the logprobs of the reference, a
trusted model, for those tokens. docs/reference/workloads.md explains the tests.
"""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from harness import Findings, Position, Sample, Score, ScoredSamples

from .draws import DECISIVE_NATS, REFERENCE_TOP_TOKENS, distance_from_uniform, distance_limit, mean_error, ranked
from .requests import PATHS

MIN_DRAWS = 64
SURE_SHARE = 0.8
"""Rounding moves tokens across `top_k` and `top_p`. Those within this share of the limit stay within it."""
DEPENDENT_SHARE = 0.5
"""The dependence that is looked for: this share of the draws follows from earlier ones."""


@dataclass(frozen=True)
class Draw:
    token: int
    shares: dict[int, float]
    """The probability of each token, the best first, among those that the reference gives and that surely may come."""

    def span(self, token: int, order: Iterable[int]) -> tuple[float, float]:
        """The token's part of the interval from 0 to 1, when the tokens are laid out in this order."""
        start = sum(self.shares[each] for each in itertools.takewhile(lambda each: each != token, order))
        return start, start + self.shares[token]


def draws_of(sample: Sample, score: Score) -> list[Draw]:
    """A draw's token need not be in its `shares`. The tests leave such a draw out, which keeps them exact."""
    parameters = sample.request.sampling
    return [Draw(token, _shares(position, parameters)) for token, position in zip(sample.tokens, score.positions)]


def _shares(position: Position, parameters: Mapping[str, Any]) -> dict[int, float]:
    top_k = parameters.get("top_k")
    best = ranked(position)[: top_k or REFERENCE_TOP_TOKENS]
    if "top_p" in parameters:  # Only requests at temperature 1 have it, and there a logprob gives the probability.
        probabilities = [math.exp(logprob) for _, logprob in best]
        limit = SURE_SHARE * parameters["top_p"] * (sum(probabilities) if top_k else 1)
        best = best[: 1 + sum(total < limit for total in itertools.accumulate(probabilities))]
    best = best[: math.ceil(SURE_SHARE * top_k)] if top_k else best
    weights = {token: math.exp((logprob - position.best) / parameters["temperature"]) for token, logprob in best}
    total = sum(weights.values())
    return {token: weight / total for token, weight in weights.items() if weight}


def random_pairs(scored: ScoredSamples, step: str) -> list[tuple[Sample, Score]]:
    """The step's random samples. Data-parallel ranks get the same requests and make the same draws, so one counts."""
    return [pair for pair in scored.pairs if pair[0].step == step and not (pair[0].is_greedy or pair[0].request.rank)]


def judge_paths(scored: ScoredSamples, has_one_generator: bool) -> Findings:
    """`has_one_generator` is false if requests went to several engines, which vLLM starts from the same seed."""
    findings, evidence = Findings(), {}
    for step in PATHS:
        if not (pairs := random_pairs(scored, step)):
            continue
        sequences = [draws_of(*pair) for pair in pairs]
        draws = [each for sequence in sequences for each in sequence if each.token in each.shares]
        if len(draws) < MIN_DRAWS:
            reason = f"only {len(draws)} draws were among the best tokens, which are all that the reference gives"
            findings |= Findings(steps_not_run={step: reason})
            continue
        rng = random.Random(0)
        distance = distance_from_uniform([rng.uniform(*each.span(each.token, each.shares)) for each in draws])
        # These requests have no logprobs, so the size of the engine's rounding is taken from the other steps, if any.
        rounding = mean_error(scored.pairs, scored) / min(pairs[0][0].request.sampling["temperature"], 1) / 2
        limit = distance_limit(len(draws)) + rounding
        dependences = {
            "the same request's earlier draws": max(map(_dependence, _guesses_from_earlier_steps(sequences))),
            "other requests' draws": _dependence(_guesses_from_other_requests(sequences)) if has_one_generator else 0,
        }
        if distance > limit:
            message = f"the draws are {distance:.2f} from the reference's distribution, and the limit is {limit:.2f}"
            findings |= Findings.wrong_output(message, step)
        for source, nats in dependences.items():
            if nats > DECISIVE_NATS:
                message = f"the draws are {nats:.0f} nats likelier if they depend on {source}"
                findings |= Findings.wrong_output(f"{message}, and the limit is {DECISIVE_NATS:.0f}", step)
        figures = {"distance": distance, "limit": limit, "dependence": max(dependences.values())}
        evidence[step] = {"draws": len(draws), **{name: round(value, 3) for name, value in figures.items()}}
    if evidence and not has_one_generator:
        findings |= Findings(steps_not_run={"independent requests": "data-parallel ranks start from the same seed"})
    return findings | Findings(evidence={"sampling_paths": evidence} if evidence else {})


Guesses = Iterator[tuple[Draw, set[int]]]
"""Each draw, with the tokens that it would give if it reused an earlier draw's random numbers."""


def _dependence(guesses: Guesses) -> float:
    """How much likelier the draws are if some follow their guess than if none does, in nats.

    A guess uses only earlier draws. So by Ville's inequality, independent draws make this large only very rarely.
    """
    nats = 0.0
    for draw, guess in guesses:
        chance = sum(draw.shares.get(token, 0) for token in guess)
        if chance and draw.token in draw.shares:
            nats += math.log(1 - DEPENDENT_SHARE + DEPENDENT_SHARE * (draw.token in guess) / chance)
    return nats


def _guesses_from_other_requests(sequences: Sequence[Sequence[Draw]]) -> Guesses:
    """All requests of a step have one prompt. With the same random numbers, the same text goes on in the same way."""
    went_on_with: dict[tuple[int, ...], set[int]] = {}
    for sequence in sequences:
        for index, draw in enumerate(sequence):
            known = went_on_with.setdefault(tuple(each.token for each in sequence[:index]), set())
            yield draw, set(known)
            known.add(draw.token)


def _guesses_from_earlier_steps(sequences: Sequence[Sequence[Draw]]) -> list[Guesses]:
    """One for each way in which samplers turn random numbers into a token."""
    # A sampler that adds noise to each logit would favour the same tokens again.
    with_noise = (
        (draw, {each.token for each in sequence[:index]})
        for sequence in sequences
        for index, draw in enumerate(sequence)
    )
    # A sampler that picks a point among the tokens, sorted by probability or by id, would pick the same point again.
    return [with_noise, *(_guesses_at_the_same_point(sequences, order) for order in (list, sorted))]


def _guesses_at_the_same_point(sequences: Sequence[Sequence[Draw]], order: Any) -> Guesses:
    for sequence in sequences:
        for earlier, draw in zip(sequence, sequence[1:]):
            if earlier.token in earlier.shares:
                start, end = earlier.span(earlier.token, order(earlier.shares))
                tokens = order(draw.shares)
                ends = dict(zip(tokens, itertools.accumulate(draw.shares[each] for each in tokens)))
                yield draw, {each for each, at in ends.items() if start < at and at - draw.shares[each] < end}
