"""What every workload that generates has in common: the reference scores its tokens, and they are weighed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from harness.child.protocol.helpers import Score
from harness.child.workloads.engine import Generated
from harness.results.record import Cause, Judgement
from harness.run.failure import NoVerdict, Unavailable
from harness.run.findings import Findings
from harness.run.judges import tokens, tolerances
from harness.run.judges.protocol import Trial
from harness.run.judges.samples import Malformed, Sample, samples
from harness.run.judges.tolerances import Bounds


@dataclass(frozen=True)
class Scoring:
    """Output whose tokens and logprobs are right, for a feature's own rules to look at."""

    samples: Sequence[Sample]
    scores: Sequence[Score]
    limits: Bounds

    def pairs(self) -> Iterator[tuple[Sample, Score]]:
        return zip(self.samples, self.scores, strict=True)


@dataclass(frozen=True)
class Contrast:
    """A sample as if its request had had another input. The judge must refuse that, or it has proved nothing."""

    sample: Sample
    what: str


def judge(
    generated: Generated,
    trial: Trial,
    rules: Callable[[Scoring], Findings] = lambda scoring: Findings(),
    contrasts: Callable[[Sequence[Sample]], Sequence[Contrast]] = lambda found: (),
) -> Findings:
    not_run = Findings(steps_not_run=generated.not_run)
    try:
        found = samples(generated)
        others = contrasts(found)
        # In one go, since the eager reference builds an engine each time.
        scored = trial.reference([sample.question() for sample in (*found, *(other.sample for other in others))])
    except Malformed as malformed:
        judgement = Judgement(reference="none needed", wrong_steps=[malformed.step])
        return not_run | replace(wrong_in(malformed.step, malformed.problem), judgement=judgement)
    except NoVerdict as none:
        return not_run | Findings(unjudged=none.failure)
    scores, other_scores = scored.scores[: len(found)], scored.scores[len(found) :]
    limits, looser = tolerances.bounds(tolerances.precision_of(trial), trial.settings.judge, scores)
    judgement, wrong = tokens.weigh(found, scores, limits, scored.reference)
    weaker = [*scored.weaker, *looser]
    if generated.logprobs is None:
        weaker.insert(0, "this vLLM does not draft with logprobs on, so only the gaps were judged")
    judgement.weaker = "; ".join(weaker) or None
    findings = not_run | Findings(wrong=wrong, judgement=judgement) | scored.findings
    if wrong:
        return findings
    return findings | rules(Scoring(found, scores, limits)) | _told_apart(others, other_scores, limits)


def wrong_in(step: str, problem: str) -> Findings:
    return Findings(wrong=Cause(type="WrongOutput", message=f"{step}: {problem}", phase="generate", step=step))


def no_proof(message: str) -> Findings:
    """The output is right, and would have been without the feature."""
    return Findings(unjudged=Unavailable("NoProof", message, "score").failure)


def _told_apart(contrasts: Sequence[Contrast], scores: Sequence[Score], limits: Bounds) -> Findings:
    for contrast, score in zip(contrasts, scores, strict=True):
        if not tokens.is_refused(contrast.sample, score, limits):
            return no_proof(f"the output would also have passed {contrast.what}, so it shows nothing")
    return Findings()
