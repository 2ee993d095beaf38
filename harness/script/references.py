"""The references of a script that reproduces a failed test: the trusted models with which it compares the output.

They run in the script's main process after the engine under test has exited. A `Question` has a prompt and the tokens
that the engine generated, and its score has the reference's logprobs for those tokens. A `ReferenceJob` says which
model and tokenizer to load.
"""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Sequence

from harness.child.drivers.offline import Offline
from harness.child.protocol.reference import PoolingQuestions, Question, ReferenceJob
from harness.child.protocol.wire import Arguments
from harness.child.references.eager import score_on_engine
from harness.child.references.language import Scorer
from harness.child.references.pooling import Pooler
from harness.child.workload_api.engine import load_tokenizer
from harness.judging.reference import EAGER_VLLM, TRANSFORMERS, ReferenceScores, checked_scores, checked_vectors


class HostReference:
    """Transformers in float32 on the CPU."""

    def __init__(self, job: ReferenceJob) -> None:
        self._job = job

    @functools.cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self._job)

    def score(self, questions: Sequence[Question]) -> ReferenceScores:
        scores = self._scorer.scores(questions)
        scored = ReferenceScores(
            TRANSFORMERS, scores, can_emulate_rounding=True, is_dequantised=self._job.is_dequantised()
        )
        return checked_scores(scored, questions)

    def pool(self, questions: PoolingQuestions) -> list[list[list[float]]]:
        return checked_vectors(Pooler(self._job).vectors(questions), questions)


class EagerEngineReference:
    """The same vLLM in eager mode, with another attention backend if the platform has one."""

    def __init__(self, job: ReferenceJob, arguments: Arguments, variables: dict[str, str]) -> None:
        """`arguments` are the engine arguments of the eager engine, and `variables` are its environment variables."""
        self._job, self._arguments, self._variables = job, arguments, variables

    def score(self, questions: Sequence[Question]) -> ReferenceScores:
        os.environ.update(self._variables)
        tokenizer = load_tokenizer(self._job.tokenizer, self._job.trust_remote_code)
        with contextlib.closing(Offline(self._arguments)) as driver:
            scores = [score_on_engine(driver, tokenizer, each) for each in questions]
        return checked_scores(ReferenceScores(EAGER_VLLM, scores), questions)
