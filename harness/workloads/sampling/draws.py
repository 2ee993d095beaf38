"""Tests whether random draws fit the reference's distribution at their temperature.

docs/reference/workloads.md explains the two tests.

A draw is one randomly sampled token. A sample is one generated sequence. Its score has the logprobs of the reference, a
trusted model, for those tokens. `TEMPERATURE` names the group of requests (the step) that is tested here. `no_proof`
says why a pass would prove nothing.
"""

from __future__ import annotations

import math
import random
import statistics
from collections.abc import Sequence

from harness import Findings, Position, Sample, Score, ScoredSamples

from .requests import DISTRIBUTIONS, TEMPERATURE

FALSE_ALARM_RATE = 1e-6
"""The chance that one statistical test fails an engine whose logits are exact."""
DECISIVE_NATS = -math.log(FALSE_ALARM_RATE)
"""By Ville's inequality, right draws favour another distribution by this many nats only at the false-alarm rate."""
REFERENCE_TOP_TOKENS = 20
"""The reference gives the logprobs of its best 20 tokens at each position."""

Draws = Sequence[tuple[int, Position]]
"""Each drawn token, with the reference's logprobs at its position."""


def judge_draws(scored: ScoredSamples) -> Findings:
    # With the setting `ranks: uneven`, the last data-parallel rank gets greedy requests in this step.
    drawn = [(sample, score) for sample, score in scored.pairs if sample.step == TEMPERATURE and not sample.is_greedy]
    # Data-parallel ranks get the same requests and make the same draws, so each prompt counts only once.
    distinct = {tuple(sample.prompt): (sample, score) for sample, score in drawn}
    if not distinct:
        return Findings()
    findings, evidence = Findings(), {}
    temperature_had_an_effect = False
    for parameters in DISTRIBUTIONS:
        temperature, top_k = parameters["temperature"], int(parameters.get("top_k", 0))
        pairs = [pair for pair in distinct.values() if pair[0].request.sampling["temperature"] == temperature]
        draws = [each for sample, score in pairs for each in zip(sample.tokens, score.positions)]

        ratio = temperature_log_likelihood_ratio(draws, temperature, top_k)
        if ratio < -DECISIVE_NATS:
            message = f"the draws at {temperature} are {-ratio:.0f} nats likelier with their temperature ignored"
            findings |= Findings.wrong_output(f"{message}, and the limit is {DECISIVE_NATS:.0f}", TEMPERATURE)
        temperature_had_an_effect |= ratio > DECISIVE_NATS

        distance = distance_from_distribution(draws, temperature, top_k)
        # At temperature 1, an error in the logits moves about half as much probability. A higher temperature does not
        # lessen that, because rounding also moves tokens in and out of the best `top_k`.
        limit = distance_limit(len(draws)) + mean_error(pairs, scored) / min(temperature, 1) / 2
        if distance > limit:
            message = f"the draws at {temperature} are {distance:.2f} from the reference's distribution"
            findings |= Findings.wrong_output(f"{message}, and the limit is {limit:.2f}", TEMPERATURE)
        figures = {"distance": round(distance, 3), "limit": round(limit, 3), "log_likelihood_ratio": round(ratio, 1)}
        evidence[f"temperature {temperature}"] = figures
    no_proof = "the draws would also have passed with their temperatures ignored, so they show nothing"
    return findings | Findings(evidence={"draws": evidence}, no_proof=None if temperature_had_an_effect else no_proof)


def mean_error(pairs: Sequence[tuple[Sample, Score]], scored: ScoredSamples) -> float:
    """The mean error of the drawn tokens' logprobs. If the engine gave none, the largest mean error that is allowed."""
    errors = [
        abs(row[token] - dict(position.logprobs)[token])
        for sample, score in pairs
        for token, row, position in zip(sample.tokens, sample.logprobs, score.positions)
    ]
    return statistics.fmean(errors) if errors else scored.tolerance.base_limits["mean_logprob_error"]


def ranked(position: Position) -> list[tuple[int, float]]:
    """The reference's tokens with their logprobs, the best first."""
    return sorted(position.logprobs, key=lambda pair: -pair[1])


def temperature_log_likelihood_ratio(draws: Draws, temperature: float, top_k: int) -> float:
    """How much likelier the draws are at their temperature than at 1, in nats. A draw outside `top_k` is left out."""
    total = 0.0
    for token, position in draws:
        best = dict(ranked(position)[:top_k])
        if token in best:
            total += _logprob_at(temperature, token, best) - _logprob_at(1, token, best)
    return total


def _logprob_at(temperature: float, token: int, logprobs: dict[int, float]) -> float:
    return -math.log(sum(math.exp((each - logprobs[token]) / temperature) for each in logprobs.values()))


def distance_from_distribution(draws: Draws, temperature: float, top_k: int) -> float:
    """From 0 to 1, how badly the draws fit. The quantiles of right draws are uniform, whatever the text is."""
    rng = random.Random(0)
    return distance_from_uniform([quantile(token, position, temperature, top_k, rng) for token, position in draws])


def quantile(token: int, position: Position, temperature: float, top_k: int, rng: random.Random) -> float:
    """A random point in the token's share of the interval from 0 to 1, where the best token's share comes first."""
    if top_k:
        weights = {each: math.exp((value - position.best) / temperature) for each, value in ranked(position)[:top_k]}
        total = sum(weights.values())
    else:
        # This is used only at temperature 1, where a logprob gives the token's share. All other tokens share the rest.
        weights = {each: math.exp(value) for each, value in ranked(position)[:REFERENCE_TOP_TOKENS]}
        total = 1
    before = 0.0
    for each, weight in weights.items():
        if each == token:
            return (before + rng.random() * weight) / total
        before += weight
    return (before + rng.random() * (total - before)) / total


def distance_from_uniform(quantiles: Sequence[float]) -> float:
    """The Kolmogorov-Smirnov distance."""
    count = len(quantiles)
    return max(max(value - rank / count, (rank + 1) / count - value) for rank, value in enumerate(sorted(quantiles)))


def distance_limit(count: int) -> float:
    """By the Dvoretzky-Kiefer-Wolfowitz inequality, so many right draws exceed this only at the false-alarm rate."""
    return math.sqrt(math.log(2 / FALSE_ALARM_RATE) / (2 * count))
