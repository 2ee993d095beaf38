"""The default reference: Transformers in float32, kept loaded in a child, with its scores remembered."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

from harness.child.fingerprint import digest
from harness.child.protocol.helpers import (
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
from harness.run.models import Fetched
from harness.run.process.child import Child
from harness.run.process.clock import Clock
from harness.run.process.launcher import JobFailed, Launcher, answer_of
from harness.run.process.log import Log
from harness.run.references.protocol import TRANSFORMERS, ReferenceFailed, Scored

MAX_REMEMBERED = 2000
# The reference must not share the engine's faults, so it stays off every accelerator.
_HOST_ONLY = {"CUDA_VISIBLE_DEVICES": "", "TORCH_DEVICE_BACKEND_AUTOLOAD": "0", "HF_HUB_OFFLINE": "1"}

M = TypeVar("M", bound=Message)


class CannotRun(Exception):
    """The host cannot run this model at all."""


class Transformers:
    def __init__(self, launcher: Launcher, env: Mapping[str, str]) -> None:
        self._launcher = launcher
        self._env = {"OMP_WAIT_POLICY": "PASSIVE", **env, **_HOST_ONLY}  # It may share its cores with an engine.
        self._child: Child | None = None
        self._model = ""
        self._ready = False
        self._cannot: dict[str, str] = {}
        self._scores: dict[str, Score] = {}

    def load(self, models: Fetched) -> str:
        """Start loading, without waiting. Returns the model's key."""
        engine = models.engine
        job = ReferenceJob(
            model=models.reference,
            tokenizer=engine.get("tokenizer") or engine["model"],
            trust_remote_code=bool(engine.get("trust_remote_code")),
            hf_overrides=engine.get("hf_overrides") or {},
        )
        model = digest(job)
        if model != self._model and model not in self._cannot:
            self.close()
            self._child, self._model = self._launcher.start(job, self._env, Log()), model
        return model

    def score(self, models: Fetched, questions: Sequence[Question], clock: Clock) -> Scored:
        """Raises `CannotRun`, or `ReferenceFailed`."""
        model = self._loaded(models)
        if len(self._scores) > MAX_REMEMBERED:
            self._scores.clear()
        keys = [digest([model, question]) for question in questions]
        if missing := {key: question for key, question in zip(keys, questions, strict=True) if key not in self._scores}:
            scores = self._ask(Questions(list(missing.values())), Scores, clock).scores
            self._scores.update(zip(missing, scores, strict=True))
        return Scored(TRANSFORMERS, [self._scores[key] for key in keys], can_round=True)

    def pool(self, models: Fetched, questions: PoolingQuestions, clock: Clock) -> list[list[list[float]]]:
        """Raises `CannotRun`, or `ReferenceFailed`."""
        self._loaded(models)
        vectors = self._ask(questions, PooledVectors, clock).vectors
        if not all(math.isfinite(number) for each in vectors for vector in each for number in vector):
            raise ReferenceFailed("the reference gave a number that is not finite")
        return vectors

    def layer_errors(self, models: Fetched, question: LayerQuestion, clock: Clock) -> LayerErrors:
        """Raises `CannotRun`, or `ReferenceFailed`."""
        self._loaded(models)
        return self._ask(question, LayerErrors, clock)

    def finish_loading(self, clock: Clock, seconds: float) -> None:
        """What goes wrong here will again when it is asked, and is reported then."""
        if self._child and not self._ready:
            clock.enter("score", seconds)
            with contextlib.suppress(CannotRun, ReferenceFailed), self._closing_on_error():
                self._await_ready(clock)

    def forget(self) -> None:
        self.close()
        self._scores.clear()

    def close(self) -> None:
        if self._child:
            self._child.close()
        self._child, self._model, self._ready = None, "", False

    def _loaded(self, models: Fetched) -> str:
        model = self.load(models)
        if model in self._cannot:
            raise CannotRun(self._cannot[model])
        return model

    def _ask(self, questions: Message, answer: type[M], clock: Clock) -> M:
        assert self._child is not None
        with self._closing_on_error():
            self._await_ready(clock)
            self._child.send(questions)
            return answer_of(self._child, answer, clock)

    def _await_ready(self, clock: Clock) -> None:
        assert self._child is not None
        if not self._ready and (cannot := answer_of(self._child, ReferenceReady, clock).cannot):
            self._cannot[self._model] = cannot
            raise CannotRun(cannot)
        self._ready = True

    @contextlib.contextmanager
    def _closing_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.close()  # Its next answer might be the one to these questions.
            if isinstance(error, JobFailed):
                raise ReferenceFailed(f"the reference failed: {error.kind}: {error}") from None
            raise
