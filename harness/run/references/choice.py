"""Chooses the reference for one case."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from harness.child.protocol.helpers import PoolingQuestions, Question
from harness.run.context import Context
from harness.run.references.eager import Eager
from harness.run.references.protocol import ReferenceFailed, Scored
from harness.run.references.transformers import CannotRun, Transformers


@dataclass(frozen=True)
class References:
    context: Context
    transformers: Transformers
    stays_loaded: bool

    def load(self) -> None:
        """While the engine builds."""
        if self.stays_loaded and self.context.plan.settings.judge.reference == "transformers":
            self.transformers.load(self.context.models)

    def score(self, eager: Eager, questions: Sequence[Question]) -> Scored:
        self._enter()
        if self.context.plan.settings.judge.reference == "eager":
            return eager.score(questions, why="the matrix asks for it")
        try:
            return self.transformers.score(self.context.models, questions, self.context.clock)
        except CannotRun as why:
            return eager.score(questions, why=str(why))

    def pool(self, questions: PoolingQuestions) -> list[list[list[float]]]:
        self._enter()
        try:
            return self.transformers.pool(self.context.models, questions, self.context.clock)
        except CannotRun as why:
            raise ReferenceFailed(f"only Transformers can judge a pooling model, and {why}") from None

    def close(self) -> None:
        """Once the case is judged, which may take several rounds of questions."""
        if not self.stays_loaded:
            self.transformers.forget()

    def _enter(self) -> None:
        self.context.clock.enter("score", self.context.plan.settings.timeouts.score)
