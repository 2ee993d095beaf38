"""What the judges need from a reference."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from harness.child.protocol.helpers import Question, Score
from harness.judging.failure import Unavailable
from harness.judging.findings import Findings

TRANSFORMERS = "transformers float32"
"""The default reference, as results name it."""


@dataclass(frozen=True)
class Scored:
    reference: str
    """Its name, as results show it."""
    scores: Sequence[Score]
    weaker: tuple[str, ...] = ()
    """Each way in which this proves less than the default reference would."""
    findings: Findings = field(default_factory=Findings)
    """What scoring itself brought to light."""
    can_round: bool = False
    """It answers a question that has a `rounding`, and at no great cost."""

    def __post_init__(self) -> None:
        """A NaN passes every bound, so a reference that gives one has judged nothing."""
        for position in (position for score in self.scores for position in score.positions):
            if not all(math.isfinite(value) for value in (position.best, *dict(position.logprobs).values())):
                raise ReferenceFailed("the reference gave a logprob that is not finite")


class Reference(Protocol):
    def __call__(self, questions: Sequence[Question]) -> Scored:
        """Score the engine's own tokens. Raises `ReferenceFailed`."""


class ReferenceFailed(Unavailable):
    def __init__(self, message: str) -> None:
        super().__init__("ReferenceFailed", message, "score")
