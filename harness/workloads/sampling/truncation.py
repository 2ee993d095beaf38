"""Tests `top_k`, `top_p` and `min_p`. Each must remove the unlikely tokens that it names, and no others.

A limit is one of these three parameters, and a draw is one randomly sampled token. A sample is one generated sequence.
Its score has the logprobs of the reference, a trusted model, for those tokens. The margin is how far rounding may move
one logit against another. `steps_not_run` reports what could not be verified, with the reason.
"""

from __future__ import annotations

import functools
import itertools
import math
import random
from collections.abc import Iterator, Sequence

from harness import Findings, Sample, Score, ScoredSamples

from .draws import DECISIVE_NATS, REFERENCE_TOP_TOKENS, Draws, mean_error, ranked
from .requests import TRUNCATION, WIDE_LIMITS

STRICTER_DEPTHS = (0.5, 0.75)
"""The faults that are looked for. At depth 0.5, `top_k=4` acts like 2. A pass must rule out the first depth."""
PROOF_NATS = math.log(1000)
"""Draws that favour the right limit by this much come from the stricter one about once in a thousand times."""
ROUNDINGS = 8
"""How many random sets of rounding errors are simulated at each position."""
STRAY_SHARE = 0.05
"""The share of a faulty engine's draws that may ignore its stricter limit, so that no single draw decides the test."""


def judge_truncation(scored: ScoredSamples) -> Findings:
    findings = Findings()
    for sample, score in scored.pairs:
        margin = scored.margin(sample, score, functools.partial(_has_no_forbidden_token, sample, score))
        if message := next(forbidden_tokens(sample, score, margin), None):
            findings |= Findings.wrong_output(message, sample.step)
    for name, value in WIDE_LIMITS.items():
        only_this_limit = {"temperature": 1, name: value}
        # Data-parallel ranks get the same requests and may make the same draws, so each prompt counts only once.
        distinct = {tuple(pair[0].prompt): pair for pair in scored.pairs if pair[0].request.sampling == only_this_limit}
        if distinct:
            findings |= _judge_strictness(name, value, list(distinct.values()), scored)
    return findings


def _has_no_forbidden_token(sample: Sample, score: Score, margin: float) -> bool:
    return not any(forbidden_tokens(sample, score, margin))


def forbidden_tokens(sample: Sample, score: Score, margin: float) -> Iterator[str]:
    """Describes each token that a limit should have removed, even if rounding moved the logits by `margin`."""
    parameters = sample.request.sampling
    for token, position in zip(sample.tokens, score.positions):
        chosen = dict(position.logprobs)[token]
        better = [logprob for _, logprob in position.logprobs if logprob > chosen + margin]
        if len(better) >= parameters.get("top_k", math.inf):
            yield f"{position.text!r} is not among the best {parameters['top_k']} tokens"
        if "min_p" in parameters and position.best - chosen - margin > -parameters["temperature"] * math.log(
            parameters["min_p"]
        ):
            yield f"{position.text!r} has less than {parameters['min_p']} of the best token's probability"
        if "top_p" in parameters and _shifted(sum(map(math.exp, better)), -margin) > parameters["top_p"]:
            yield f"{position.text!r} is outside top_p={parameters['top_p']}"


def _shifted(probability: float, nats: float) -> float:
    """The total probability of some tokens, after their logits have moved by `nats` against all the others."""
    moved = probability * math.exp(nats)
    return moved / (moved + 1 - probability)


def _judge_strictness(
    name: str, value: float, pairs: Sequence[tuple[Sample, Score]], scored: ScoredSamples
) -> Findings:
    """Check that a limit does not remove too much, by asking whether a stricter one explains the draws better."""
    draws: Draws = [each for sample, score in pairs for each in zip(sample.tokens, score.positions)]
    ratios = stricter_log_likelihood_ratios(name, value, draws, mean_error(pairs, scored))
    if (largest := max(ratios)) > DECISIVE_NATS:
        message = f"{name}={value} removes too many tokens: the draws are {largest:.0f} nats likelier with a stricter"
        return Findings.wrong_output(f"{message} {name}, and the limit is {DECISIVE_NATS:.0f}", TRUNCATION)
    if ratios[0] > -PROOF_NATS:
        return Findings(steps_not_run={name: "the draws would also have passed with a limit that removes too much"})
    return Findings()


def stricter_log_likelihood_ratios(name: str, value: float, draws: Draws, error: float) -> list[float]:
    """For each of `STRICTER_DEPTHS`, how much likelier the draws are with that limit than with the right one, in nats.

    `error` is the mean size of the engine's rounding errors. They move tokens across a limit, so each probability is
    averaged over some roundings of that size. A draw that is not among the reference's best tokens is left out.
    """
    rng = random.Random(0)
    ratios = [0.0] * len(STRICTER_DEPTHS)
    for token, position in draws:
        top_logprobs = dict(ranked(position)[:REFERENCE_TOP_TOKENS])
        if token not in top_logprobs:
            continue
        roundings = [
            _probabilities_of(token, name, value, _rounded(top_logprobs, error, rng)) for _ in range(ROUNDINGS)
        ]
        right, *stricter = map(sum, zip(*roundings))
        if right:
            for index, probability in enumerate(stricter):
                ratios[index] += math.log(STRAY_SHARE + (1 - STRAY_SHARE) * probability / right)
    return ratios


def _rounded(logprobs: dict[int, float], error: float, rng: random.Random) -> dict[int, float]:
    """The tokens' probabilities, the best first, after each logit has moved by `error` on average."""
    weights = {token: math.exp(each + error * rng.uniform(-2, 2)) for token, each in logprobs.items()}
    total = sum(weights.values()) + 1 - sum(map(math.exp, logprobs.values()))
    return {token: weights[token] / total for token in sorted(weights, key=weights.__getitem__, reverse=True)}


def _probabilities_of(token: int, name: str, value: float, probabilities: dict[int, float]) -> list[float]:
    """The chance of drawing the token with the right limit, and then with each stricter one."""
    shares, rank = list(probabilities.values()), list(probabilities).index(token)
    counts = [kept_count(name, value, depth, shares) for depth in (1, *STRICTER_DEPTHS)]
    return [shares[rank] / sum(shares[:count]) if rank < count else 0 for count in counts]


def kept_count(name: str, value: float, depth: float, probabilities: Sequence[float]) -> int:
    """How many of the best tokens a limit keeps, if it reaches only `depth` times as far as it should."""
    if name == "top_k":
        return round(value * depth)
    if name == "min_p":
        least = probabilities[0] * math.pow(value, depth)
        return sum(each >= least for each in probabilities)
    # `top_p` also keeps the token that crosses it.
    return 1 + sum(total < value * depth for total in itertools.accumulate(probabilities))
