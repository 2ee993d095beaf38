"""Holds every generated token against the reference's scores.

Comparing texts does not work, since healthy runs part at near-ties. So the reference scores the engine's own tokens,
and each must be close to the reference's best, with logprobs close to the reference's.
"""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from harness.child.protocol.helpers import Score
from harness.results.record import Cause, Judgement, Token, WrongRequest
from harness.run.judges.samples import Sample
from harness.run.judges.tolerances import BOUNDS, GAP_BOUNDS, Bounds

_MEANINGS = {
    "max_gap": "a token is {:.3g} nats below the reference's best",
    "max_request_gap": "a request's tokens are {:.3g} nats below the reference's best in all",
    "max_logprob_error": "a logprob is {:.3g} nats from the reference's",
    "mean_logprob_error": "the logprobs are {:.3g} nats from the reference's on average",
}


@dataclass(frozen=True)
class _Weighed:
    """One request beside the reference."""

    shown: WrongRequest
    gaps: list[float]
    errors: list[float]
    """Of every logprob that both gave."""

    def measures(self) -> Bounds:
        return {
            "max_gap": max(self.gaps),
            "max_request_gap": sum(self.gaps),
            "max_logprob_error": max(self.errors, default=0),
        }


def weigh(
    samples: Sequence[Sample], scores: Sequence[Score], limits: Bounds, reference: str
) -> tuple[Judgement, Cause | None]:
    by_step: dict[str, list[_Weighed]] = {}
    for sample, score in zip(samples, scores, strict=True):
        by_step.setdefault(sample.step, []).append(_weigh_request(sample, score, limits))
    worst = {step: _worst(requests) for step, requests in by_step.items()}
    has_logprobs = any(request.errors for requests in by_step.values() for request in requests)
    names = BOUNDS if has_logprobs else GAP_BOUNDS
    breaches = [(step, name) for step in worst for name in names if worst[step][name] > limits[name]]
    judgement = Judgement(
        reference=reference,
        requests=len(samples),
        tokens=sum(len(sample.tokens) for sample in samples),
        measured={name: round(max(measures[name] for measures in worst.values()), 4) for name in names},
        tolerances={name: limits[name] for name in names},
        wrong_steps=list(dict.fromkeys(step for step, _ in breaches)),
    )
    if not breaches:
        return judgement, None
    step, name = breaches[0]
    judgement.wrong = max(by_step[step], key=lambda request: _excess(request, limits)).shown
    message = f"{step}: {_MEANINGS[name].format(worst[step][name])}, and the limit is {limits[name]:g}"
    return judgement, Cause(type="WrongOutput", message=message, phase="generate", step=step)


def is_refused(sample: Sample, score: Score, limits: Bounds) -> bool:
    """Whether this request alone would make its step wrong."""
    return weigh([sample], [score], limits, "")[1] is not None


def _weigh_request(sample: Sample, score: Score, limits: Bounds) -> _Weighed:
    tokens, gaps, errors = [], [], []
    for index, (token, position) in enumerate(zip(sample.tokens, score.positions, strict=True)):
        true = dict(position.logprobs)
        reported = sample.logprobs[index] if sample.logprobs else {}
        # The eager reference knows only its own best few.
        off = [abs(logprob - true[each]) for each, logprob in reported.items() if each in true]
        gap = position.best - true[token] if sample.is_greedy else 0
        error = max(off, default=None)
        wrong = gap > limits["max_gap"] or (error is not None and error > limits["max_logprob_error"])
        tokens.append(Token(text=position.text, best=position.best_text, gap=gap, logprob_error=error, wrong=wrong))
        gaps.append(gap)
        errors += off
    shown = WrongRequest(step=sample.step, prompt_tokens=len(sample.prompt), prompt_end=score.prompt_end, tokens=tokens)
    return _Weighed(shown, gaps, errors)


def _worst(requests: list[_Weighed]) -> Bounds:
    measures = [request.measures() for request in requests]
    errors = [error for request in requests for error in request.errors]
    maxima = {name: max(each[name] for each in measures) for name in measures[0]}
    return maxima | {"mean_logprob_error": statistics.fmean(errors) if errors else 0}


def _excess(request: _Weighed, limits: Bounds) -> float:
    return max(value / limits[name] for name, value in request.measures().items())
