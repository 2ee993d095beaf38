"""What every workload that generates has in common: the reference scores its tokens, and they are weighed."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from harness.child.protocol.helpers import Score
from harness.child.workloads.engine import Generated
from harness.judging.failure import NoVerdict, Unavailable
from harness.judging.findings import Findings
from harness.results.record import Cause, Judgement
from harness.run.check import Check
from harness.run.judges import tokens, tolerances
from harness.run.judges.protocol import Trial
from harness.run.judges.samples import Malformed, Sample, samples
from harness.run.judges.tokens import Measure
from harness.run.judges.tolerances import MEAN, Allowance
from harness.run.references.protocol import TRANSFORMERS

MARKED_WIDENING = 1.6
"""From so many times the table's limit on, the case is said to be judged less strictly."""
WIDEST_MEAN = 1.5
"""Under a wider limit than this, most faults would pass."""


@dataclass(frozen=True)
class Scoring:
    """Output whose tokens and logprobs are right, for a feature's own rules to look at."""

    samples: Sequence[Sample]
    scores: Sequence[Score]
    allowance: Allowance

    def pairs(self) -> Iterator[tuple[Sample, Score]]:
        return zip(self.samples, self.scores, strict=True)

    def margin(self, sample: Sample, score: Score, suffices: Callable[[float], bool]) -> float:
        """How far rounding may move one of a request's logits against another."""
        return self.allowance.limits([(sample, score)], lambda limits: suffices(limits["max_gap"]))["max_gap"]


@dataclass(frozen=True)
class Contrast:
    """A sample as if its request had had another input. The judge must refuse that, or it has proved nothing."""

    sample: Sample
    what: str

    @classmethod
    def of(cls, sample: Sample, what: str, **inputs: Any) -> Contrast:
        return cls(replace(sample, request=replace(sample.request, **inputs)), what)


def judge(
    generated: Generated,
    trial: Trial,
    rules: Callable[[Scoring], Findings] = lambda scoring: Findings(),
    contrasts: Callable[[Sequence[Sample]], Sequence[Contrast]] = lambda found: (),
) -> Findings:
    try:
        findings = _judge(generated, trial, rules, contrasts)
    except Malformed as malformed:
        judgement = Judgement(reference="none needed", wrong_steps=[malformed.step])
        findings = replace(wrong_in(malformed.step, malformed.problem, malformed.check), judgement=judgement)
    except NoVerdict as none:
        findings = Findings(unjudged=none.failure)
    if findings.check:
        check = replace(findings.check, again=lambda replayed, trial: judge(replayed.generated, trial, rules))
        findings = replace(findings, check=check)
    return Findings(steps_not_run=generated.not_run) | findings


def _judge(
    generated: Generated,
    trial: Trial,
    rules: Callable[[Scoring], Findings],
    contrasts: Callable[[Sequence[Sample]], Sequence[Contrast]],
) -> Findings:
    found = samples(generated)
    others = contrasts(found)
    # In one go, since the eager reference builds an engine each time.
    scored = trial.reference([sample.question() for sample in (*found, *(other.sample for other in others))])
    scores, other_scores = scored.scores[: len(found)], scored.scores[len(found) :]
    allowance = tolerances.allowance(trial, scored)
    measures = tokens.measures(found, scores, allowance)
    usual = statistics.median([each.limit for each in measures if each.name == MEAN] or [0])
    weaker = [*scored.weaker, *allowance.weaker]
    if generated.logprobs is None:
        weaker.insert(0, "this vLLM does not draft with logprobs on, so only the gaps were judged")
    if (times := usual / allowance.fixed[MEAN]) >= MARKED_WIDENING:
        weaker.append(f"rounding moves this model's logprobs far, so the tolerances are {times:.1f} times as wide")
    findings = Findings(judgement=judgement_of(found, measures, scored.reference, weaker)) | scored.findings
    if breach := next((each for each in measures if each.excess > 1), None):
        return findings | wrong_in(breach.step, breach.complaint(), breach.check(scored.reference == TRANSFORMERS))
    if MEAN in allowance.floor and usual > WIDEST_MEAN:
        return findings | no_proof("in this data type rounding moves the model's logprobs as far as a fault would")
    told_apart = _told_apart(others, other_scores, allowance.settled(tokens.widest(measures)))
    return findings | rules(Scoring(found, scores, allowance)) | told_apart


def judgement_of(found: Sequence[Sample], measures: Sequence[Measure], reference: str, weaker: list[str]) -> Judgement:
    ascending = {each.name: each for each in sorted(measures, key=lambda each: each.excess)}
    nearest = [ascending[name] for name in tolerances.BOUNDS if name in ascending]
    breaches = [each for each in measures if each.excess > 1]
    return Judgement(
        reference=reference,
        weaker="; ".join(weaker) or None,
        requests=len(found),
        tokens=sum(len(sample.tokens) for sample in found),
        measured={each.name: round(each.value, 4) for each in nearest},
        tolerances={each.name: each.limit for each in nearest},
        wrong_steps=list(dict.fromkeys(each.step for each in breaches)),
        wrong=breaches[0].worst().shown(breaches[0].limits) if breaches else None,
    )


def wrong_in(step: str, problem: str, check: Check) -> Findings:
    cause = Cause(type="WrongOutput", message=f"{step}: {problem}", phase="generate", step=step)
    return Findings(wrong=cause, check=check)


def no_proof(message: str) -> Findings:
    """The output is right, and would have been without the feature."""
    return Findings(unjudged=Unavailable("NoProof", message, "score").failure)


def _told_apart(contrasts: Sequence[Contrast], scores: Sequence[Score], allowance: Allowance) -> Findings:
    for contrast, score in zip(contrasts, scores, strict=True):
        if all(each.excess <= 1 for each in tokens.measures([contrast.sample], [score], allowance)):
            return no_proof(f"the output would also have passed {contrast.what}, so it shows nothing")
    return Findings()
