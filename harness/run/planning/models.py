"""Fetches the models of a test case from their sources. Each is fetched once in a run, so that engines can run offline.

A drafter is the model that proposes tokens in speculative decoding. The reference is the trusted model that an engine's
output is compared with. The `judge.model` setting names it, and by default it is the model under test.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
from pathlib import Path
from typing import Any

from harness.child.fingerprint import digest
from harness.child.protocol.common import Job
from harness.child.protocol.fetch import ModelFolder
from harness.judging.failure import Unavailable
from harness.models import SOURCES, FetchedModels, Model, ModelRequest
from harness.run.planning.plan import Plan, with_variables
from harness.run.process.clock import Clock
from harness.run.process.launcher import JobFailed, Launcher

TARGET = "{model}"
"""As the name of a drafter's model, this means the model under test."""
CONFIGS = ("config.json", "params.json")
"""A model's folder must have one of these files."""
_DRAFTERS_WITHOUT_MODEL = ("ngram", "[ngram]", "ngram_gpu", "suffix")
_HUB_VARIABLES = ("HF_", "HUGGING", "MODELSCOPE", "VLLM_USE_MODELSCOPE")


class ModelFetcher:
    def __init__(self, launcher: Launcher) -> None:
        self.pinned: dict[str, str] = {}
        """The revision of each model that this run has used, also before it was resumed."""
        self._launcher = launcher
        self._answers: dict[str, ModelFolder | JobFailed] = {}

    def fetch(self, plan: Plan, clock: Clock) -> FetchedModels:
        """Raises `Unavailable` if a model cannot be had."""
        if not plan.model:
            return FetchedModels(plan.engine.arguments)
        models: dict[str, Model] = {}
        generates = plan.settings.stage == "generate"

        def folder(name: Any, revision: Any = None, needs_weights: bool = generates) -> str:
            model = self._find(
                ModelRequest(str(name), revision, needs_weights, plan.case.matrix.path.parent), plan, clock
            )
            return models.setdefault(model.folder, model).folder

        engine = copy.deepcopy(plan.engine.arguments)
        has_real_weights = generates and engine.get("load_format") != "dummy"
        engine["model"] = folder(plan.model, engine.pop("revision", None), has_real_weights)
        if engine.get("tokenizer"):
            engine["tokenizer"] = folder(engine["tokenizer"], engine.pop("tokenizer_revision", None), False)
        drafter = engine.get("speculative_config")
        if isinstance(drafter, dict) and drafter.get("model") not in (None, *_DRAFTERS_WITHOUT_MODEL):
            is_target = drafter["model"] == TARGET
            drafter["model"] = engine["model"] if is_target else folder(drafter["model"], drafter.pop("revision", None))
        judge_model = plan.settings.judge.model
        reference = folder(judge_model) if judge_model and generates else engine["model"]
        if Path(engine["model"]).is_dir() and not any(Path(engine["model"], name).exists() for name in CONFIGS):
            raise Unavailable("ModelUnavailable", f"{plan.model} is no model: it has no config.json", "fetch")
        return FetchedModels(engine, reference, models)

    def _find(self, request: ModelRequest, plan: Plan, clock: Clock) -> Model:
        run_job = functools.partial(self._run_job, request, plan, clock)
        pinned = dataclasses.replace(request, revision=request.revision or self.pinned.get(request.name))
        model = next(filter(None, (source(pinned, run_job) for source in SOURCES)))
        if model.revision and not request.revision:
            self.pinned.setdefault(request.name, model.revision)
        return model

    def _run_job(self, request: ModelRequest, plan: Plan, clock: Clock, job: Job) -> ModelFolder:
        """Run `job`, which fetches the model in a child process. It runs once for a request, even if it fails."""
        variables = {name: value for name, value in plan.engine.variables.items() if name.startswith(_HUB_VARIABLES)}
        if isinstance(token := plan.engine.arguments.get("hf_token"), str):
            variables["HF_TOKEN"] = token
        key = digest([request.name, request.revision, request.needs_weights, variables])
        if key not in self._answers:
            clock.enter("fetch", plan.settings.timeouts.fetch)
            env = with_variables(plan.hardware.host.env, variables)
            try:
                self._answers[key] = self._launcher.ask(job, ModelFolder, env, clock)
            except JobFailed as failure:
                self._answers[key] = failure
        answer = self._answers[key]
        if isinstance(answer, JobFailed):
            raise Unavailable("ModelUnavailable", f"cannot fetch {request.name}: {answer.kind}: {answer}", "fetch")
        return answer
