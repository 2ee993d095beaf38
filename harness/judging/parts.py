"""Proves that a model with random weights would show a fault in each of its parts, such as its sliding window.

The reference is the trusted model with which an engine's output is compared. Here it scores that output again, with one
part spoilt. The output must then fail the token judge. Otherwise an engine with that fault would have passed too.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from harness.child.protocol.reference import Score, SpoiltPart
from harness.child.references.parts import NORMS
from harness.judging.findings import Findings
from harness.judging.samples import Sample
from harness.judging.scoring import ScoredSamples
from harness.judging.tokens import measure
from harness.judging.workload import Trial

UNCHANGED = 1e-4
"""If spoiling a part moves no logprob by this many nats, the model does not use that part at these lengths."""


def judge_parts(scored: ScoredSamples, trial: Trial) -> Findings:
    """Use this as the `rules` of `judge_tokens`. It does nothing for a trained model."""
    proven = []
    for part in scored.parts_to_prove:
        moved = 0.0
        for samples, scores in _steps(scored):
            questions = [replace(sample.question(), spoilt=SpoiltPart(part)) for sample in samples]
            spoilt = trial.reference.score(questions).scores
            if any(each.ratio_to_limit > 1 for each in measure(samples, spoilt, scored.widest_tolerance)):
                proven.append(part)
                break
            moved = max(moved, *map(_distance, scores, spoilt))
        else:
            # A configuration may have a window or a rotary embedding that no layer uses. Norms are always used.
            if moved > UNCHANGED or part == NORMS:
                return Findings(
                    no_proof=f"the model's weights are random, and its output would also have passed with {part} "
                    "spoilt. Use a trained model, or put 'miniature:' before this one's name"
                )
    return Findings(evidence={"parts_proven": proven} if proven else {})


def _steps(scored: ScoredSamples) -> Iterator[tuple[list[Sample], list[Score]]]:
    """The samples of each step with their scores. Steps with few tokens come first, because they are quick to score."""
    by_step: dict[str, list[tuple[Sample, Score]]] = {}
    for sample, score in scored.pairs:
        by_step.setdefault(sample.step, []).append((sample, score))
    for pairs in sorted(by_step.values(), key=lambda pairs: sum(len(sample.prompt) for sample, _ in pairs)):
        yield [sample for sample, _ in pairs], [score for _, score in pairs]


def _distance(score: Score, other: Score) -> float:
    return max(abs(one.best - two.best) for one, two in zip(score.positions, other.positions))
