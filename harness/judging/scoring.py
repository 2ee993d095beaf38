"""The token judge, which checks generated tokens against the reference. Every test that generates text uses it.

The reference is a trusted model, by default Transformers in float32. A sample is one generated sequence, and its score
has the reference's logprobs for it. A token's gap is how far its logprob is below the reference's best. A `Trial` has
the test's settings, the engine's configuration and the reference. `Findings` are what was found: `no_proof` says why
right output proves nothing, and `unjudged` says why the output could not be checked.
"""

from __future__ import annotations

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from harness.child.protocol.reference import Score
from harness.child.protocol.transcript import Transcript
from harness.judging.failure import NoVerdict
from harness.judging.findings import Findings
from harness.judging.reference import NO_REFERENCE, ReferenceScores
from harness.judging.samples import Malformed, Sample, samples_of
from harness.judging.tokens import Measurement, measure, widest_limits
from harness.judging.tolerances import (
    LIMIT_NAMES,
    MEAN,
    Tolerance,
    coarser_precisions,
    is_rounding_noise,
    tolerance_for,
)
from harness.judging.workload import Trial

NOTABLE_WIDENING = 1.6
"""If rounding noise makes the limits this many times the defaults, the result is marked as judged less strictly."""
WIDEST_USEFUL_MEAN = 1.5
"""With a wider limit on the mean error than this, most faults would pass."""


@dataclass(frozen=True)
class ScoredSamples:
    """Output that has passed the token judge, for the further checks that the caller passes as `rules`."""

    pairs: Sequence[tuple[Sample, Score]]
    """Each sample with the reference's scores for it."""
    tolerance: Tolerance
    widest_tolerance: Tolerance
    """It has the widest limits that any sample was given."""
    parts_to_prove: Sequence[str] = ()
    """If the model's weights are random, the names of its parts, for `judge_parts`."""

    @property
    def usual_margin(self) -> float:
        """How far rounding may move one logit against another, in nats, before any widening for the model."""
        return self.tolerance.base_limits["max_gap"]

    def margin(self, sample: Sample, score: Score, is_enough: Callable[[float], bool]) -> float:
        """The margin for one sample. The model's measured rounding noise may widen it, until it `is_enough`."""
        return self.tolerance.limits([(sample, score)], lambda limits: is_enough(limits["max_gap"]))["max_gap"]


@dataclass(frozen=True)
class Control:
    """A negative control: a sample's tokens, scored as if its request had had another adapter, image or sound.

    The token judge must find it wrong. Otherwise that input made no difference, and the right output proves nothing.
    """

    sample: Sample
    description: str
    """Completes the sentence "The output would also have passed ..."."""

    @classmethod
    def of(cls, sample: Sample, description: str, **request_fields: Any) -> Control:
        return cls(replace(sample, request=replace(sample.request, **request_fields)), description)


def swapped_media(samples: Sequence[Sample]) -> list[Control]:
    """Controls for `judge_tokens`: the output for each image or sound must be wrong for every other one."""
    by_medium = {medium: sample for sample in reversed(samples) if (medium := sample.request.medium)}
    return [
        Control.of(sample, f"for the other {other.kind} input", medium=other)
        for medium, sample in by_medium.items()
        for other in by_medium
        if other != medium
    ]


def judge_tokens(
    transcript: Transcript,
    trial: Trial,
    rules: Callable[[ScoredSamples], Findings] | None = None,
    controls: Callable[[Sequence[Sample]], Sequence[Control]] | None = None,
) -> Findings:
    """Check every generated token and logprob of the transcript against the reference.

    If they are right, `rules` checks whatever else the caller demands, and `controls` gives the negative controls.
    """
    notes = Findings(steps_not_run=transcript.steps_not_run, evidence=transcript.evidence)
    try:
        return notes | _judge_samples(samples_of(transcript, trial.model), trial, rules, controls)
    except Malformed:
        return notes | judge_form(transcript, trial)
    except NoVerdict as no_verdict:
        # The caller may still find wrong output that needs no reference.
        return notes | Findings(unjudged=no_verdict.failure)


def judge_form(transcript: Transcript, trial: Trial) -> Findings:
    """The part of the token judge that needs no reference."""
    try:
        samples_of(transcript, trial.model)
    except Malformed as flaw:
        wrong = Findings.wrong_output(str(flaw), flaw.step, request=flaw.request, judge=judge_form)
        return replace(wrong, judgement={"reference": NO_REFERENCE, "wrong_steps": [flaw.step]})
    return Findings()


def _judge_samples(
    samples: Sequence[Sample],
    trial: Trial,
    rules: Callable[[ScoredSamples], Findings] | None,
    make_controls: Callable[[Sequence[Sample]], Sequence[Control]] | None,
) -> Findings:
    if not samples:
        return Findings(no_proof="the workload generated no token")
    controls = make_controls(samples) if make_controls else ()
    # All questions go in one call, because eager vLLM as the reference builds an engine for each call.
    scored = trial.reference.score([sample.question() for sample in (*samples, *(each.sample for each in controls))])
    scores, control_scores = scored.scores[: len(samples)], scored.scores[len(samples) :]
    tolerance = tolerance_for(trial, scored)
    measurements = measure(samples, scores, tolerance)
    fallbacks: tuple[str, ...] = ()
    if _exceeded(measurements) and (coarser := _in_a_coarser_precision(samples, trial, scored)):
        tolerance, measurements, fallbacks = coarser

    usual_mean_limit = statistics.median([each.limit for each in measurements if each.name == MEAN] or [0])
    caveats = [*scored.caveats, *tolerance.caveats]
    if trial.model.logprobs is None:
        caveats.insert(0, "this engine gives no logprobs that the reference has, so only the gaps were judged")
    if (times := usual_mean_limit / tolerance.base_limits[MEAN]) >= NOTABLE_WIDENING:
        caveats.append(f"rounding moves this model's logprobs far, so the tolerances are {times:.1f} times as wide")
    findings = Findings(judgement=_judgement(samples, measurements, scored.reference, caveats), fallbacks=fallbacks)
    findings |= scored.findings

    if exceeded := _exceeded(measurements):
        details = {"request": exceeded.worst().sample.index, "ratio_to_limit": exceeded.ratio_to_limit}
        return findings | Findings.wrong_output(exceeded.message(), exceeded.step, judge=judge_tokens, **details)
    if MEAN in tolerance.starting_limits and usual_mean_limit > WIDEST_USEFUL_MEAN:
        return findings | Findings(
            no_proof="in this data type rounding moves the model's logprobs as far as a fault would"
        )
    widest = tolerance.with_fixed_limits(widest_limits(measurements))
    passed = ScoredSamples(list(zip(samples, scores)), tolerance, widest, scored.parts_to_prove)
    findings |= rules(passed) if rules else _unchecked_steps(samples)
    return findings | _judge_controls(controls, control_scores, widest)


def _exceeded(measurements: Sequence[Measurement]) -> Measurement | None:
    return next((each for each in measurements if each.ratio_to_limit > 1), None)


def _in_a_coarser_precision(
    samples: Sequence[Sample], trial: Trial, scored: ReferenceScores
) -> tuple[Tolerance, list[Measurement], tuple[str]] | None:
    """If the output is right for a coarser data type, return its tolerance, measurements and fallback line.

    A platform may ignore `dtype` where that cannot be read back. But a small fault also fits within wider limits. So
    the errors must also be no larger than those that rounding to that type causes in this very model.
    """
    scores = scored.scores[: len(samples)]
    for precision, line in coarser_precisions(trial).items() if scored.can_emulate_rounding else ():
        assumed = replace(trial, loaded_dtypes=[precision])
        tolerance = tolerance_for(assumed, scored)
        measurements = measure(samples, scores, tolerance)
        by_step = [each.comparisons for each in measurements if each.name == MEAN]
        errors = [error for step in by_step for each in step for row in each.errors for error in row]
        if _exceeded(measurements) or not errors:
            continue
        if is_rounding_noise(assumed, list(zip(samples, scores)), statistics.fmean(errors)):
            return tolerance, measurements, (line,)
    return None


def _unchecked_steps(samples: Sequence[Sample]) -> Findings:
    """The steps (named groups of requests) with a sample that has neither gaps nor logprobs, as a random one may."""
    unchecked = [sample.step for sample in samples if not (sample.is_greedy or sample.logprobs)]
    reason = "a request that is not greedy asked for no logprobs, so its tokens were not judged"
    return Findings(steps_not_run=dict.fromkeys(unchecked, reason))


def _judge_controls(controls: Sequence[Control], scores: Sequence[Score], tolerance: Tolerance) -> Findings:
    for control, score in zip(controls, scores):
        if all(each.ratio_to_limit <= 1 for each in measure([control.sample], [score], tolerance)):
            return Findings(no_proof=f"the output would also have passed {control.description}, so it shows nothing")
    return Findings()


def _judgement(
    samples: Sequence[Sample], measurements: Sequence[Measurement], reference: str, caveats: list[str]
) -> dict[str, Any]:
    """The fields of `Judgement` in the results. For each limit, it shows the measurement that came nearest to it."""
    nearest = {each.name: each for each in sorted(measurements, key=lambda each: each.ratio_to_limit)}
    shown = [nearest[name] for name in LIMIT_NAMES if name in nearest]
    exceeded = [each for each in measurements if each.ratio_to_limit > 1]
    return {
        "reference": reference,
        "weaker": "; ".join(caveats) or None,
        "requests": len(samples),
        "tokens": sum(len(sample.tokens) for sample in samples),
        "measured": {each.name: round(each.value, 4) for each in shown},
        "tolerances": {each.name: each.limit for each in shown},
        "wrong_steps": list(dict.fromkeys(each.step for each in exceeded)),
        "wrong": exceeded[0].worst().for_the_report(exceeded[0].limits) if exceeded else None,
    }
