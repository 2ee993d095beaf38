"""Keeps the Transformers reference loaded in a child, and remembers its scores."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from harness.child.fingerprint import digest
from harness.run.clock import Clock
from harness.run.job import Job
from harness.run.launcher import JobFailed, Launcher, result_of
from harness.run.log import Log
from harness.run.models import Fetched
from harness.run.plan import NoVerdict

MAX_REMEMBERED = 2000
# The reference must not share the engine's faults, so it stays off every accelerator.
_HOST_ONLY = {"CUDA_VISIBLE_DEVICES": "", "TORCH_DEVICE_BACKEND_AUTOLOAD": "0", "HF_HUB_OFFLINE": "1"}


class CannotRun(Exception):
    """The host cannot run this model at all."""


class Reference:
    def __init__(self, launcher: Launcher, env: Mapping[str, str]) -> None:
        self._launcher = launcher
        self._env = {"OMP_WAIT_POLICY": "PASSIVE", **env, **_HOST_ONLY}  # It may share its cores with an engine.
        self._job: Job | None = None
        self._model = ""
        self._ready = False
        self._cannot: dict[str, str] = {}
        self._scores: dict[str, dict[str, Any]] = {}

    def load(self, fetched: Fetched) -> str:
        """Start loading, without waiting. Returns the model's key."""
        engine = fetched.engine
        request = {
            "job": "reference",
            "model": fetched.reference,
            "tokenizer": engine.get("tokenizer") or engine["model"],
            "trust_remote_code": bool(engine.get("trust_remote_code")),
            "overrides": engine.get("hf_overrides") or {},
        }
        model = digest(request)
        if model != self._model and model not in self._cannot:
            self.close()
            self._job, self._model = self._launcher.start(request, self._env, Log()), model
        return model

    def score(self, fetched: Fetched, questions: list[dict[str, Any]], clock: Clock) -> list[dict[str, Any]]:
        """Raises `CannotRun`, or `NoVerdict` if the reference fails."""
        model = self.load(fetched)
        if model in self._cannot:
            raise CannotRun(self._cannot[model])
        if len(self._scores) > MAX_REMEMBERED:
            self._scores.clear()
        keys = [digest([model, question]) for question in questions]
        if missing := {key: question for key, question in zip(keys, questions, strict=True) if key not in self._scores}:
            try:
                self._scores.update(zip(missing, self._ask(list(missing.values()), clock), strict=True))
            except BaseException:
                self.close()
                raise
        return [self._scores[key] for key in keys]

    def _ask(self, questions: list[dict[str, Any]], clock: Clock) -> list[dict[str, Any]]:
        assert self._job is not None
        try:
            if not self._ready and (cannot := result_of(self._job, clock)["cannot"]):
                self._cannot[self._model] = cannot
                raise CannotRun(cannot)
            self._ready = True
            self._job.send({"sequences": questions})
            return finite(result_of(self._job, clock)["scores"])
        except JobFailed as failure:
            message = f"the reference failed: {failure.kind}: {failure}"
            raise NoVerdict("blocked", message, "ReferenceFailed", "score") from None

    def forget(self) -> None:
        self.close()
        self._scores.clear()

    def close(self) -> None:
        if self._job:
            self._job.close()
        self._job, self._model, self._ready = None, "", False


def finite(scores: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A NaN passes every bound, so a reference that gives one has judged nothing."""
    for position in (position for score in scores for position in score["positions"]):
        if not all(math.isfinite(value) for value in (position["best"], *dict(position["logprobs"]).values())):
            raise NoVerdict("blocked", "the reference gave a logprob that is not finite", "ReferenceFailed", "score")
    return scores
