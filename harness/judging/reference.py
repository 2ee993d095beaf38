"""What a judge needs from a reference, which is the model that says what the output should have been."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from harness.child.protocol.reference import PoolingQuestions, Question, Score
from harness.judging.findings import Findings

# The names of the references, as results show them.
TRANSFORMERS = "transformers float32"
EAGER_VLLM = "vLLM, eager"
NO_REFERENCE = "none needed"


@dataclass(frozen=True)
class ReferenceScores:
    reference: str
    """The name of the reference, as results show it."""
    scores: Sequence[Score]
    """One for each question."""
    caveats: tuple[str, ...] = ()
    """Each way in which this reference proves less than the default one."""
    findings: Findings = field(default_factory=Findings)
    """What was found out while scoring, such as a memory leak."""
    can_emulate_rounding: bool = False
    """Whether this reference can quickly answer a question that has a `rounding`."""


class Reference(Protocol):
    """Each method raises `ReferenceFailed` if it has no answer. Every number in an answer is finite."""

    def score(self, questions: Sequence[Question]) -> ReferenceScores:
        """The reference's logprobs along the tokens that the engine generated."""

    def pool(self, questions: PoolingQuestions) -> list[list[list[float]]]:
        """For each pooling request, the reference's vector for each of its texts."""
