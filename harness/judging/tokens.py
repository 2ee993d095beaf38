"""Measures how far each generated token is from the logprobs of the reference, which is a trusted model.

Comparing two texts does not work, because two healthy runs diverge wherever two tokens are nearly tied. So the
reference scores the tokens that the engine chose. Two things are measured at each position, in nats:

- the gap, which is how far the chosen token is below the reference's best token;
- the errors, which are the differences between the engine's logprobs and the reference's.

A sample is one generated sequence, and a step is a named group of requests. `Limits` maps the name of each limit to a
number, and holds measured values too. Rounding noise is how far a lower precision alone moves the logprobs. The
limits begin as `base_limits`, and are widened where that noise is large.
"""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from harness.child.protocol.reference import Score
from harness.judging.samples import Sample
from harness.judging.tolerances import MEAN, Limits, Tolerance

MESSAGES = {
    "max_gap": "a token is {:.3g} nats below the reference's best",
    "max_request_gap": "a request's tokens are {:.3g} nats below the reference's best in all",
    "max_logprob_error": "a token's logprobs are {:.3g} nats from the reference's",
    MEAN: "the logprobs are {:.3g} nats from the reference's on average",
}


@dataclass(frozen=True)
class Comparison:
    """One sample, compared with the reference at each position."""

    sample: Sample
    score: Score
    gaps: list[float]
    errors: list[list[float]]
    """At each position, the error of every logprob that both the engine and the reference gave."""

    def values(self) -> Limits:
        """The measured values, under the names of their limits."""
        # A bug changes all logprobs of a position, but rounding may change just one by a lot. So the median is used.
        typical = [statistics.median_high(row) for row in self.errors if row]
        gaps = {"max_gap": max(self.gaps), "max_request_gap": sum(self.gaps)}
        return gaps | ({"max_logprob_error": max(typical)} if typical else {})

    def ratio_to_limit(self, limits: Limits) -> float:
        """The largest ratio of a measured value to its limit. Above 1, the sample is wrong."""
        return max(value / limits[name] for name, value in self.values().items())

    def for_the_report(self, limits: Limits) -> dict[str, Any]:
        """The fields of `WrongRequest` in the results."""
        tokens = []
        for position, gap, row in zip(self.score.positions, self.gaps, self.errors):
            error = statistics.median_high(row) if row else None
            wrong = gap > limits["max_gap"] or (error or 0) > limits["max_logprob_error"]
            texts = {"text": position.text, "best": position.best_text}
            tokens.append({**texts, "gap": gap, "logprob_error": error, "wrong": wrong})
        prompt = {"prompt_tokens": len(self.sample.prompt), "prompt_end": self.score.prompt_end}
        return {"step": self.sample.step, **prompt, "tokens": tokens}


@dataclass(frozen=True)
class Measurement:
    """One value with its limit. The mean error is measured over a whole step, and the others over one sample."""

    name: str
    value: float
    limits: Limits
    comparisons: Sequence[Comparison]

    @property
    def step(self) -> str:
        return self.comparisons[0].sample.step

    @property
    def limit(self) -> float:
        return self.limits[self.name]

    @property
    def ratio_to_limit(self) -> float:
        return self.value / self.limit

    def message(self) -> str:
        return f"{MESSAGES[self.name].format(self.value)}, and the limit is {self.limit:g}"

    def worst(self) -> Comparison:
        return max(self.comparisons, key=lambda comparison: comparison.ratio_to_limit(self.limits))


def measure(samples: Sequence[Sample], scores: Sequence[Score], tolerance: Tolerance) -> list[Measurement]:
    """All measurements, in the order of the steps."""
    by_step: dict[str, list[Comparison]] = {}
    for sample, score in zip(samples, scores):
        by_step.setdefault(sample.step, []).append(_compare(sample, score))
    measurements = []
    for comparisons in by_step.values():
        for group, values in _values_of_a_step(comparisons, tolerance.base_limits):
            limits = _limits_for(group, values, tolerance)
            measurements += [Measurement(name, value, limits, group) for name, value in values.items()]
            if not _within(values, limits):
                # The output is known to be wrong, so no more time is spent on measuring the rounding noise.
                tolerance = tolerance.with_fixed_limits(widest_limits(measurements))
    return measurements


def widest_limits(measurements: Sequence[Measurement]) -> Limits:
    """The largest value that each limit had in these measurements."""
    return {each.name: each.limit for each in sorted(measurements, key=lambda each: each.limit)}


def _values_of_a_step(comparisons: list[Comparison], limits: Limits) -> Iterator[tuple[list[Comparison], Limits]]:
    """Each sample with its values, the worst first, and then the whole step with its mean error."""
    for comparison in sorted(comparisons, key=lambda comparison: -comparison.ratio_to_limit(limits)):
        yield [comparison], comparison.values()
    if errors := [error for comparison in comparisons for row in comparison.errors for error in row]:
        yield comparisons, {MEAN: statistics.fmean(errors)}


def _limits_for(comparisons: list[Comparison], values: Limits, tolerance: Tolerance) -> Limits:
    pairs = [(each.sample, each.score) for each in comparisons]
    return tolerance.limits(pairs, lambda limits: _within(values, limits))


def _within(values: Limits, limits: Limits) -> bool:
    return all(value <= limits[name] for name, value in values.items())


def _compare(sample: Sample, score: Score) -> Comparison:
    gaps, errors = [], []
    is_greedy = sample.is_greedy
    for index, token in enumerate(sample.tokens):
        position = score.positions[index]
        expected = dict(position.logprobs)
        reported = sample.logprobs[index] if sample.logprobs else {}
        gaps.append(position.best - expected[token] if is_greedy else 0)
        # Eager vLLM as the reference gives only its best few tokens.
        errors.append([abs(logprob - expected[each]) for each, logprob in reported.items() if each in expected])
    return Comparison(sample, score, gaps, errors)
