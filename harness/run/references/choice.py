"""Picks the reference for one test case.

The reference is the trusted model that an engine's output is compared with. A question is a prompt with the tokens that
the engine produced for it. To score a question is to compute the reference's logprobs for those tokens.

The matrix is the user's YAML file of test cases. `plan.settings` has what it sets for this case.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from harness.child.protocol.miniature import RECIPE_FILE
from harness.child.protocol.reference import PoolingQuestions, Question
from harness.judging.failure import ReferenceFailed
from harness.judging.reference import ReferenceScores, UnusableAnswer, checked_scores, checked_vectors
from harness.run.context import Context
from harness.run.references.eager import EagerReference
from harness.run.references.transformers import CannotRunModel, TransformersProcess, reference_job


def reference_needs_the_device(context: Context, transformers: TransformersProcess) -> bool:
    """Whether `CaseReference` is already known to ask vLLM in eager mode, which builds a second engine."""
    if context.plan.settings.stage != "generate" or not context.plan.model:
        return False
    return _asks_for_eager(context) or transformers.is_known_to_refuse(reference_job(context.models))


def _asks_for_eager(context: Context) -> bool:
    return context.plan.settings.judge.reference == "eager"


class CaseReference:
    """Asks Transformers, unless the matrix asks for vLLM in eager mode or Transformers cannot run the model."""

    def __init__(self, context: Context, transformers: TransformersProcess, eager: EagerReference) -> None:
        self.job = reference_job(context.models)
        """Tells the Transformers process which model to load."""
        self.eager = eager
        self._context = context
        self._transformers = transformers

    def score(self, questions: Sequence[Question]) -> ReferenceScores:
        self._start_the_deadline()
        if _asks_for_eager(self._context):
            scored = self.eager.score(questions, why="the matrix asks for it")
        else:
            try:
                scored = self._transformers.score(self.job, questions, self._context.clock)
            except CannotRunModel as why:
                if Path(self.job.model, RECIPE_FILE).exists():
                    # Only Transformers can prove that a miniature's random weights would show a fault.
                    raise ReferenceFailed(f"only Transformers can judge a miniature, and {why}") from None
                scored = self.eager.score(questions, why=str(why))
        try:
            return checked_scores(scored, questions)
        except UnusableAnswer as why:
            raise ReferenceFailed(str(why)) from None

    def pool(self, questions: PoolingQuestions) -> list[list[list[float]]]:
        """Return the reference's output vectors for a pooling model, such as an embedding model."""
        self._start_the_deadline()
        try:
            return checked_vectors(self._transformers.pool(self.job, questions, self._context.clock), questions)
        except CannotRunModel as why:
            raise ReferenceFailed(f"only Transformers can judge a pooling model, and {why}") from None
        except UnusableAnswer as why:
            raise ReferenceFailed(str(why)) from None

    def _start_the_deadline(self) -> None:
        """Begin the phase named "score", and its timeout. Pooling uses that phase too."""
        self._context.clock.enter("score", self._context.plan.settings.timeouts.score)
