"""The default reference: Transformers in float32. It stays loaded in a child process, and its scores are cached.

The reference is the trusted model that an engine's output is compared with. A question is a prompt with the tokens that
the engine produced for it, and its score has the reference's logprobs for those tokens. A `ReferenceJob` says which
model to load.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

from harness.child.fingerprint import digest
from harness.child.protocol.reference import (
    LayerErrors,
    LayerQuestion,
    PooledVectors,
    PoolingQuestions,
    Question,
    Questions,
    ReferenceJob,
    ReferenceReady,
    Score,
    Scores,
)
from harness.child.protocol.wire import Message
from harness.judging.failure import ReferenceFailed
from harness.judging.reference import TRANSFORMERS, ReferenceScores
from harness.models import FetchedModels
from harness.run.context import Context
from harness.run.process.child import Child
from harness.run.process.clock import Clock
from harness.run.process.launcher import HOST_ONLY, JobFailed, Launcher, answer_of
from harness.run.process.log import Log
from harness.run.reserving.turn import acquire

MAX_CACHED_SCORES = 2000

M = TypeVar("M", bound=Message)


class CannotRunModel(Exception):
    """The reference cannot run this model on this host, for example because it is quantised or too large."""


def reference_job(models: FetchedModels) -> ReferenceJob:
    engine = models.engine
    return ReferenceJob(
        model=models.reference,
        tokenizer=engine.get("tokenizer") or engine["model"],
        trust_remote_code=bool(engine.get("trust_remote_code")),
        hf_overrides=engine.get("hf_overrides") or {},
    )


class TransformersProcess:
    """Starts the child process that holds the reference model, and sends it questions.

    The process holds one model at a time. `score`, `pool` and `layer_errors` raise `CannotRunModel` if the host cannot
    run the model, and `ReferenceFailed` for any other error.
    """

    def __init__(self, launcher: Launcher, env: Mapping[str, str]) -> None:
        self._launcher = launcher
        # The reference may share the host's cores with an engine, so its idle threads must sleep and not spin.
        # It must not share the engine's faults, so it stays off every accelerator.
        self._env = {"OMP_WAIT_POLICY": "PASSIVE", **env, **HOST_ONLY}
        self._child: Child | None = None
        self._model = ""
        """The key of the model that the process holds. The empty string means none."""
        self._ready = False
        self._cannot_run: dict[str, str] = {}
        """By model key, the reason why this host cannot run that model."""
        self._scores: dict[str, Score] = {}
        self._parts_to_prove: dict[str, list[str]] = {}
        """By model key, the parts of a model with random weights."""
        self._ran_remote_code = False
        self._in_use = threading.Lock()
        self._to_preload: ReferenceJob | None = None

    def preload(self, job: ReferenceJob) -> None:
        """Start loading the model, as soon as the previous case has no more use for the process."""
        self._to_preload = job
        self._preload_if_unused()

    @contextlib.contextmanager
    def used_by(self, context: Context) -> Iterator[None]:
        """Keep the process, and the model that it holds, for one case. The other case may have to finish first."""
        if must_wait := not self._in_use.acquire(blocking=False):
            # The other case may need both of these for an eager engine.
            context.turn.release()
            context.host_lock.release()
            context.clock.enter("score")
            acquire(self._in_use, context.clock)
        try:
            if must_wait:
                context.host_lock.acquire_shared()
            yield
        finally:
            self._in_use.release()
        self._preload_if_unused()

    def is_known_to_refuse(self, job: ReferenceJob) -> bool:
        return digest(job) in self._cannot_run

    def load(self, job: ReferenceJob) -> str:
        """Start loading the model, without waiting for it. Returns a key that stands for the model."""
        model = digest(job)
        if model == self._model or model in self._cannot_run:
            return model
        # Importing Transformers takes longer than loading a small model. But a model's own code may have patched it.
        if self._child and self._ready and not self._ran_remote_code:
            self._child.send(job)
        else:
            self.close()
            self._child = self._launcher.start(job, self._env, Log())
        self._model, self._ready, self._ran_remote_code = model, False, job.trust_remote_code
        return model

    def score(self, job: ReferenceJob, questions: Sequence[Question], clock: Clock) -> ReferenceScores:
        """One score for each question. Only the questions whose scores are not cached are sent to the process."""
        model = self._loaded(job)
        if len(self._scores) > MAX_CACHED_SCORES:
            self._scores.clear()
        keys = [digest([model, question]) for question in questions]
        if missing := {key: question for key, question in zip(keys, questions, strict=True) if key not in self._scores}:
            scores = self._ask(Questions(list(missing.values())), Scores, clock).scores
            self._scores.update(zip(missing, scores, strict=True))
        return ReferenceScores(
            TRANSFORMERS,
            [self._scores[key] for key in keys],
            can_emulate_rounding=True,
            is_dequantised=job.is_dequantised(),
            parts_to_prove=self._parts_to_prove.get(model, ()),
        )

    def pool(self, job: ReferenceJob, questions: PoolingQuestions, clock: Clock) -> list[list[list[float]]]:
        self._loaded(job)
        return self._ask(questions, PooledVectors, clock).vectors

    def layer_errors(self, job: ReferenceJob, question: LayerQuestion, clock: Clock) -> LayerErrors:
        self._loaded(job)
        return self._ask(question, LayerErrors, clock)

    def finish_loading(self, clock: Clock, seconds: float) -> None:
        """Wait until the model has loaded. An error is ignored here, because the next question will meet it again."""
        if self._child and not self._ready:
            clock.enter("score", seconds)
            with contextlib.suppress(CannotRunModel, ReferenceFailed), self._closing_on_error():
                self._await_ready(clock)

    def forget(self) -> None:
        """Stop the process and empty the cache, so that the next test case reuses nothing."""
        self.close()
        self._scores.clear()

    def close(self) -> None:
        if self._child:
            self._child.close()
        self._child, self._model, self._ready = None, "", False

    def _preload_if_unused(self) -> None:
        if self._in_use.acquire(blocking=False):
            try:
                job, self._to_preload = self._to_preload, None
                if job:
                    self.load(job)
            finally:
                self._in_use.release()

    def _loaded(self, job: ReferenceJob) -> str:
        model = self.load(job)
        if model in self._cannot_run:
            raise CannotRunModel(self._cannot_run[model])
        return model

    def _ask(self, questions: Message, answer: type[M], clock: Clock) -> M:
        assert self._child is not None
        with self._closing_on_error():
            self._await_ready(clock)
            self._child.send(questions)
            return answer_of(self._child, answer, clock)

    def _await_ready(self, clock: Clock) -> None:
        assert self._child is not None
        if self._ready:
            return
        ready = answer_of(self._child, ReferenceReady, clock)
        if ready.cannot_run:
            self._cannot_run[self._model] = ready.cannot_run
            raise CannotRunModel(ready.cannot_run)
        self._parts_to_prove[self._model] = ready.parts_to_prove
        self._ready = True

    @contextlib.contextmanager
    def _closing_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.close()  # Otherwise a late answer could be taken for the answer to the next question.
            if isinstance(error, JobFailed):
                raise ReferenceFailed(f"the reference failed: {error.kind}: {error}") from None
            raise
