"""The default reference: Transformers in float32, kept loaded in a child, with its scores remembered."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from harness.child.fingerprint import digest
from harness.child.protocol.helpers import Question, Questions, ReferenceJob, ReferenceReady, Score, Scores
from harness.run.models import Fetched
from harness.run.process.child import Child
from harness.run.process.clock import Clock
from harness.run.process.launcher import JobFailed, Launcher, answer_of
from harness.run.process.log import Log
from harness.run.references.protocol import ReferenceFailed, Scored

MAX_REMEMBERED = 2000
# The reference must not share the engine's faults, so it stays off every accelerator.
_HOST_ONLY = {"CUDA_VISIBLE_DEVICES": "", "TORCH_DEVICE_BACKEND_AUTOLOAD": "0", "HF_HUB_OFFLINE": "1"}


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
        model = self.load(models)
        if model in self._cannot:
            raise CannotRun(self._cannot[model])
        if len(self._scores) > MAX_REMEMBERED:
            self._scores.clear()
        keys = [digest([model, question]) for question in questions]
        if missing := {key: question for key, question in zip(keys, questions, strict=True) if key not in self._scores}:
            try:
                self._scores.update(zip(missing, self._ask(list(missing.values()), clock), strict=True))
            except BaseException:  # Its next answer might be the one to these questions.
                self.close()
                raise
        return Scored("transformers float32", [self._scores[key] for key in keys])

    def forget(self) -> None:
        self.close()
        self._scores.clear()

    def close(self) -> None:
        if self._child:
            self._child.close()
        self._child, self._model, self._ready = None, "", False

    def _ask(self, questions: list[Question], clock: Clock) -> list[Score]:
        assert self._child is not None
        try:
            if not self._ready and (cannot := answer_of(self._child, ReferenceReady, clock).cannot):
                self._cannot[self._model] = cannot
                raise CannotRun(cannot)
            self._ready = True
            self._child.send(Questions(questions))
            return answer_of(self._child, Scores, clock).scores
        except JobFailed as failure:
            raise ReferenceFailed(f"the reference failed: {failure.kind}: {failure}") from None
