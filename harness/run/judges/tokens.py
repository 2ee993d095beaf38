"""Holds every generated token against the reference's scores.

Comparing texts does not work, since healthy runs part at near-ties. So the reference scores the engine's own tokens,
and each must be close to the reference's best, with logprobs close to the reference's.
"""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.child.protocol.helpers import Score
from harness.results.record import Token, WrongRequest
from harness.run.check import Check
from harness.run.judges.samples import Sample
from harness.run.judges.tolerances import GAP_BOUNDS, MEAN, Allowance, Bounds

_MEANINGS = {
    "max_gap": "a token is {:.3g} nats below the reference's best",
    "max_request_gap": "a request's tokens are {:.3g} nats below the reference's best in all",
    "max_logprob_error": "a token's logprobs are {:.3g} nats from the reference's",
    MEAN: "the logprobs are {:.3g} nats from the reference's on average",
}


@dataclass(frozen=True)
class Weighed:
    """One request beside the reference."""

    sample: Sample
    score: Score
    gaps: list[float]
    errors: list[list[float]]
    """At each position, of every logprob that both gave."""

    def values(self) -> Bounds:
        # The median of a position, since a fault moves all of its logprobs and rounding may move one far.
        typical = [statistics.median_high(row) for row in self.errors if row]
        gaps = {"max_gap": max(self.gaps), "max_request_gap": sum(self.gaps)}
        return gaps | ({"max_logprob_error": max(typical)} if typical else {})

    def excess(self, limits: Bounds) -> float:
        return max(value / limits[name] for name, value in self.values().items())

    def path(self) -> list[tuple[int, dict[int, float]]]:
        rows = ({token: round(logprob, 3) for token, logprob in each.logprobs} for each in self.score.positions)
        return list(zip(self.sample.tokens, rows, strict=True))

    def shown(self, limits: Bounds) -> WrongRequest:
        tokens = []
        for position, gap, row in zip(self.score.positions, self.gaps, self.errors, strict=True):
            error = statistics.median_high(row) if row else None
            wrong = gap > limits["max_gap"] or (error or 0) > limits["max_logprob_error"]
            tokens.append(Token(text=position.text, best=position.best_text, gap=gap, logprob_error=error, wrong=wrong))
        sample = self.sample
        return WrongRequest(
            step=sample.step, prompt_tokens=len(sample.prompt), prompt_end=self.score.prompt_end, tokens=tokens
        )


@dataclass(frozen=True)
class Measure:
    """One bounded quantity of one request, or for the mean of one step."""

    name: str
    value: float
    limits: Bounds
    requests: Sequence[Weighed]

    @property
    def step(self) -> str:
        return self.requests[0].sample.step

    @property
    def limit(self) -> float:
        return self.limits[self.name]

    @property
    def excess(self) -> float:
        """Over 1 is wrong."""
        return self.value / self.limit

    def complaint(self) -> str:
        return f"{_MEANINGS[self.name].format(self.value)}, and the limit is {self.limit:g}"

    def check(self, by_transformers: bool) -> Check:
        samples = [request.sample for request in self.requests]
        plain = not any(each.request.adapter or each.request.medium or each.request.chat for each in samples)
        if self.name == MEAN:
            code, first, names = "results", 0, [MEAN]
        else:
            code, first = f"[results[{samples[0].number}]]", samples[0].number
            names = [name for name in self.requests[0].values() if samples[0].is_greedy or name not in GAP_BOUNDS]
        return Check(
            f"check_tokens({code}, reference, {{}})",
            ({name: self.limits[name] for name in names},),
            self.worst().sample.number,
            excess=self.excess,
            remembered={(each.sample.number - first, len(each.sample.prompt)): each.path() for each in self.requests},
            transformers_can_score=by_transformers and plain,
        )

    def worst(self) -> Weighed:
        return max(self.requests, key=lambda request: request.excess(self.limits))


def measures(samples: Sequence[Sample], scores: Sequence[Score], allowance: Allowance) -> list[Measure]:
    """In the order of the steps. The first that is over its limit has had all the benefit of the model's noise."""
    by_step: dict[str, list[Weighed]] = {}
    for sample, score in zip(samples, scores, strict=True):
        by_step.setdefault(sample.step, []).append(_weigh(sample, score))
    found = []
    for requests in by_step.values():
        for group, values in _bounded(requests, allowance.fixed):
            limits = _limits(group, values, allowance)
            found += [Measure(name, value, limits, group) for name, value in values.items()]
            if not _within(values, limits):  # The verdict stands, and no more is scored for the rest.
                allowance = allowance.settled(widest(found))
    return found


def widest(found: Sequence[Measure]) -> Bounds:
    return {each.name: each.limit for each in sorted(found, key=lambda each: each.limit)}


def _bounded(requests: list[Weighed], limits: Bounds) -> Iterator[tuple[list[Weighed], Bounds]]:
    """Each request of a step with its values, the worst first, and then the whole step with its mean."""
    for request in sorted(requests, key=lambda request: -request.excess(limits)):
        yield [request], request.values()
    if errors := [error for request in requests for row in request.errors for error in row]:
        yield requests, {MEAN: statistics.fmean(errors)}


def _limits(requests: list[Weighed], values: Bounds, allowance: Allowance) -> Bounds:
    return allowance.limits([(each.sample, each.score) for each in requests], lambda limits: _within(values, limits))


def _within(values: Bounds, limits: Bounds) -> bool:
    return all(value <= limits[name] for name, value in values.items())


def _weigh(sample: Sample, score: Score) -> Weighed:
    gaps, errors = [], []
    for index, (token, position) in enumerate(zip(sample.tokens, score.positions, strict=True)):
        true = dict(position.logprobs)
        reported = sample.logprobs[index] if sample.logprobs else {}
        gaps.append(position.best - true[token] if sample.is_greedy else 0)
        # The eager reference knows only its own best few.
        errors.append([abs(logprob - true[each]) for each, logprob in reported.items() if each in true])
    return Weighed(sample, score, gaps, errors)
