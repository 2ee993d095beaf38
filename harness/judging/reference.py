"""What a judge needs from a reference, which is the model that says what the output should have been.

A judge is the code that checks an engine's output. A `Question` has a prompt and the tokens that the engine generated.
Its `Score` has the reference's logprobs at each of those tokens.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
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
    """Each way in which this reference proves less than the default one, Transformers in float32."""
    findings: Findings = field(default_factory=Findings)
    """What was found out while scoring, such as a memory leak."""
    can_emulate_rounding: bool = False
    """Whether this reference can quickly imitate an engine's lower precision, as `Question.rounding` asks."""
    is_dequantised: bool = False
    """Whether this reference has the very weights of the quantised model, in float32."""
    parts_to_prove: Sequence[str] = ()
    """If the model's weights are random, the names of its parts that `Question.spoilt` can spoil."""


class Reference(Protocol):
    """Each method raises `ReferenceFailed` if it has no answer. Every number in an answer is finite."""

    def score(self, questions: Sequence[Question]) -> ReferenceScores:
        """The reference's logprobs along the tokens that the engine generated."""

    def pool(self, questions: PoolingQuestions) -> list[list[list[float]]]:
        """For each pooling request, the reference's vector for each of its texts."""


class UnusableAnswer(Exception):
    """The reference gave an answer with which a judge would pass wrong output."""


def checked_scores(scored: ReferenceScores, questions: Sequence[Question]) -> ReferenceScores:
    """Return `scored`, or raise `UnusableAnswer` if it is incomplete or has a number that is not finite."""
    _require_complete([len(each.positions) for each in scored.scores], [len(each.tokens) for each in questions])
    positions = (position for score in scored.scores for position in score.positions)
    _require_finite(value for each in positions for value in (each.best, *dict(each.logprobs).values()))
    return scored


def checked_vectors(vectors: list[list[list[float]]], questions: PoolingQuestions) -> list[list[list[float]]]:
    """Return a pooling model's `vectors`, after the same checks as in `checked_scores`."""
    _require_complete(list(map(len, vectors)), [len(each.texts) for each in questions.poolings])
    _require_finite(number for each in vectors for vector in each for number in vector)
    return vectors


def _require_complete(answered: list[int], asked: list[int]) -> None:
    """Both count the tokens or texts of each request. A judge would skip output that the reference left out."""
    if answered != asked:
        raise UnusableAnswer(f"the reference was asked about {asked} tokens or texts, and answered for {answered}")


def _require_finite(numbers: Iterable[float]) -> None:
    """No comparison with a NaN exceeds a limit, so a reference that gives one would pass any output."""
    if not all(map(math.isfinite, numbers)):
        raise UnusableAnswer("the reference gave a number that is not finite")
