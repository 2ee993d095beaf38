"""Tests `top_k`, `top_p` and `min_p`. Each must remove the unlikely tokens that it names, and no others."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence

from harness import Findings, Position, Sample, Score, ScoredSamples

from .draws import DECISIVE_NATS, KNOWN_TOKENS, Draws, mean_error, ranked
from .requests import TRUNCATION, WIDE_LIMITS

MIN_DEPTH = 0.5
"""Unless some draw is at least this deep, a limit that is twice as strict as requested would have passed too."""


def judge_truncation(scored: ScoredSamples) -> Findings:
    findings = Findings()
    for sample, score in scored.pairs:
        margin = scored.margin(sample, score, functools.partial(_has_no_forbidden_token, sample, score))
        if message := next(forbidden_tokens(sample, score, margin), None):
            findings |= Findings.wrong_output(message, sample.step)
    for name, value in WIDE_LIMITS.items():
        wanted = {"temperature": 1, name: value}
        # Data-parallel ranks get the same requests and may make the same draws, so each prompt counts only once.
        distinct = {tuple(pair[0].prompt): pair for pair in scored.pairs if pair[0].request.sampling == wanted}
        if distinct:
            findings |= _judge_depth(name, value, list(distinct.values()), scored)
    return findings


def _has_no_forbidden_token(sample: Sample, score: Score, margin: float) -> bool:
    return not any(forbidden_tokens(sample, score, margin))


def forbidden_tokens(sample: Sample, score: Score, margin: float) -> Iterator[str]:
    """Describes each token that a limit should have removed, even if rounding moved the logits by `margin`."""
    given = sample.request.sampling
    for token, position in zip(sample.tokens, score.positions):
        own = dict(position.logprobs)[token]
        better = [logprob for _, logprob in position.logprobs if logprob > own + margin]
        if len(better) >= given.get("top_k", math.inf):
            yield f"{position.text!r} is not among the best {given['top_k']} tokens"
        if "min_p" in given and position.best - own - margin > -given["temperature"] * math.log(given["min_p"]):
            yield f"{position.text!r} has less than {given['min_p']} of the best token's probability"
        if "top_p" in given and _shifted(sum(map(math.exp, better)), -margin) > given["top_p"]:
            yield f"{position.text!r} is outside top_p={given['top_p']}"


def _shifted(probability: float, nats: float) -> float:
    """The total probability of some tokens, after their logits have moved by `nats` against all the others."""
    moved = probability * math.exp(nats)
    return moved / (moved + 1 - probability)


def _judge_depth(name: str, value: float, pairs: Sequence[tuple[Sample, Score]], scored: ScoredSamples) -> Findings:
    """Check that a limit does not remove too much, by how deep into the allowed tokens the draws reach.

    The test takes the deepest draw, and works out the chance that none was deeper, had the limit been right.
    """
    draws: Draws = [each for sample, score in pairs for each in zip(sample.tokens, score.positions)]
    error = mean_error(pairs, scored)
    # For a model that is sensitive to rounding, the measured error says more than the table.
    margin = max(scored.usual_margin, 4 * error)
    deepest = max(depth(name, value, position, dict(position.logprobs)[token]) for token, position in draws)
    surprise = 0.0
    for _, position in draws:
        deeper = [
            math.exp(logprob)
            for _, logprob in ranked(position)[: KNOWN_TOKENS - 1]
            if depth(name, value, position, logprob) > deepest and depth(name, value, position, logprob, margin) < 1
        ]
        # Rounding may have made these tokens less likely than the reference says.
        surprise -= math.log(1 - _shifted(sum(deeper), -2 * error))
    if surprise > DECISIVE_NATS:
        message = f"{name}={value} removes too many tokens: in {len(draws)} draws, none came from the last"
        return Findings.wrong_output(f"{message} {1 - deepest:.0%} of what it allows", TRUNCATION)
    if deepest < MIN_DEPTH:
        return Findings(steps_not_run={name: "the draws would also have passed with a limit that removes too much"})
    return Findings()


def depth(name: str, value: float, position: Position, logprob: float, margin: float = 0) -> float:
    """How near a token is to being removed by a limit: 0 for the best token, and 1 or more for one that is removed.

    With a `margin`, it is the greatest depth to which rounding could move the token.
    """
    if name == "min_p":
        return (position.best - logprob + margin) / -math.log(value)
    better = [each for _, each in position.logprobs if each > logprob - margin and each != logprob]
    if name == "top_k":
        return len(better) / value
    return _shifted(min(sum(map(math.exp, better)), 1), margin) / value
