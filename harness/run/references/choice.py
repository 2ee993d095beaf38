"""Picks the reference for one case."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from harness.child.protocol.reference import PoolingQuestions, Question
from harness.judging.failure import ReferenceFailed
from harness.judging.reference import ReferenceScores
from harness.run.context import Context
from harness.run.references.eager import EagerReference
from harness.run.references.transformers import CannotRunModel, TransformersProcess, reference_job


class CaseReference:
    """Asks Transformers, unless the matrix wants the eager engine or Transformers cannot run the model."""

    def __init__(self, context: Context, transformers: TransformersProcess, eager: EagerReference) -> None:
        self.job = reference_job(context.models)
        self.eager = eager
        self._context = context
        self._transformers = transformers

    def score(self, questions: Sequence[Question]) -> ReferenceScores:
        self._start_the_deadline()
        if self._context.plan.settings.judge.reference == "eager":
            scored = self.eager.score(questions, why="the matrix asks for it")
        else:
            try:
                scored = self._transformers.score(self.job, questions, self._context.clock)
            except CannotRunModel as why:
                scored = self.eager.score(questions, why=str(why))
        _require_complete([len(each.positions) for each in scored.scores], [len(each.tokens) for each in questions])
        positions = (position for score in scored.scores for position in score.positions)
        _require_finite(value for each in positions for value in (each.best, *dict(each.logprobs).values()))
        return scored

    def pool(self, questions: PoolingQuestions) -> list[list[list[float]]]:
        self._start_the_deadline()
        try:
            vectors = self._transformers.pool(self.job, questions, self._context.clock)
        except CannotRunModel as why:
            raise ReferenceFailed(f"only Transformers can judge a pooling model, and {why}") from None
        _require_complete(list(map(len, vectors)), [len(each.texts) for each in questions.poolings])
        _require_finite(number for each in vectors for vector in each for number in vector)
        return vectors

    def _start_the_deadline(self) -> None:
        self._context.clock.enter("score", self._context.plan.settings.timeouts.score)


def _require_complete(answered: list[int], asked: list[int]) -> None:
    """Both count the tokens or texts of each request. A judge would pass over output that the reference left out."""
    if answered != asked:
        raise ReferenceFailed(f"the reference was asked about {asked} tokens or texts, and answered for {answered}")


def _require_finite(numbers: Iterable[float]) -> None:
    """No comparison with a NaN exceeds a limit, so a reference that gives one would pass any output."""
    if not all(map(math.isfinite, numbers)):
        raise ReferenceFailed("the reference gave a number that is not finite")
