"""Fetches the models of a test case from their sources. Each is fetched once in a run, so that engines can run offline.

A drafter is the model that proposes tokens in speculative decoding. The reference is the trusted model that an engine's
output is compared with. The `judge.model` setting names it, and by default it is the model under test.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.child.exceptions import NoMiniature
from harness.child.fingerprint import digest
from harness.child.protocol.common import Job
from harness.child.protocol.engine import Task
from harness.child.protocol.fetch import ModelFolder
from harness.child.protocol.miniature import MiniatureJob
from harness.judging import registry
from harness.judging.failure import Unavailable
from harness.models import SOURCES, FetchedModels, Model, ModelRequest
from harness.run.planning.plan import Plan, with_variables
from harness.run.process import folders
from harness.run.process.child import Child
from harness.run.process.clock import Clock
from harness.run.process.launcher import HOST_ONLY, JobFailed, Launcher, answer_of
from harness.run.process.log import Log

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
        self._maker: Child | None = None

    def fetch(self, plan: Plan, clock: Clock) -> FetchedModels:
        """Raises `Unavailable` if a model cannot be had."""
        if not plan.model:
            return FetchedModels(plan.engine.arguments)
        models: dict[str, Model] = {}
        generates = plan.settings.stage == "generate"
        cache = folders.cache_root(plan.hardware.host.env)
        task: Task = next((each.task for each in registry.named_by(plan.settings) if each.task), "text")

        def folder(name: Any, revision: Any = None, needs_weights: bool = generates) -> str:
            request = ModelRequest(str(name), revision, needs_weights, plan.case.matrix.path.parent, cache, task)
            model = self.find(request, _hub_environment(plan), clock, plan.settings.timeouts.fetch)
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

    def find(self, request: ModelRequest, env: Mapping[str, str], clock: Clock, seconds: float) -> Model:
        """Ask each source for the model. A source's job gets the environment `env`, and may take so many `seconds`."""
        run_job = functools.partial(self._run_job, request, env, clock, seconds)
        pinned = dataclasses.replace(request, revision=request.revision or self.pinned.get(request.name))
        model = next(filter(None, (source(pinned, run_job) for source in SOURCES)))
        if model.revision and not request.revision:
            self.pinned.setdefault(request.name, model.revision)
        return model

    def close(self) -> None:
        """Stop the process that makes miniatures. It is started again if it is needed."""
        if self._maker:
            self._maker.close()
        self._maker = None

    def _run_job(
        self, request: ModelRequest, env: Mapping[str, str], clock: Clock, seconds: float, job: Job
    ) -> ModelFolder:
        """Run `job`, which fetches or makes a model in a child process. It runs only once, even if it fails."""
        of_hub = {name: value for name, value in env.items() if name.startswith(_HUB_VARIABLES)}
        is_made = isinstance(job, MiniatureJob)
        # A download is known by its request, because a later job for it names the revision that the first one found.
        key = digest(job if is_made else [request.name, request.revision, request.needs_weights, of_hub])
        if key not in self._answers:
            clock.enter("fetch", seconds)
            try:
                answer = self._make(job, env, clock) if is_made else self._launcher.ask(job, ModelFolder, env, clock)
                self._answers[key] = answer
            except JobFailed as failure:
                self._answers[key] = failure
        found = self._answers[key]
        if isinstance(found, JobFailed):
            reason = str(found) if found.kind == NoMiniature.__name__ else f"{found.kind}: {found}"
            raise Unavailable(
                "ModelUnavailable", f"cannot {'make' if is_made else 'fetch'} {request.name}: {reason}", "fetch"
            )
        return found

    def _make(self, job: Job, env: Mapping[str, str], clock: Clock) -> ModelFolder:
        """One process makes all miniatures, because it takes longer to start than to make one."""
        if self._maker:
            self._maker.send(job)
        else:
            self._maker = self._launcher.start(job, {**env, **HOST_ONLY}, Log())
        try:
            return answer_of(self._maker, ModelFolder, clock)
        except BaseException:
            self.close()  # Otherwise a late answer could be taken for the answer to the next job.
            raise


def _hub_environment(plan: Plan) -> dict[str, str]:
    """The user's environment, with what the case sets about the hub."""
    variables = {name: value for name, value in plan.engine.variables.items() if name.startswith(_HUB_VARIABLES)}
    if isinstance(token := plan.engine.arguments.get("hf_token"), str):
        variables["HF_TOKEN"] = token
    return with_variables(plan.hardware.host.env, variables)
