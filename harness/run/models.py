"""Fetches each model once, at one revision, so that engines can run offline."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.child.protocol.helpers import Downloaded, FetchJob
from harness.child.protocol.wire import Arguments
from harness.judging.failure import Unavailable
from harness.run.planning.plan import Plan, with_variables
from harness.run.process.clock import Clock
from harness.run.process.launcher import JobFailed, Launcher

TARGET = "{model}"
"""As a drafter's name: the case's own model."""
_DRAFTERS_WITHOUT_MODEL = ("ngram", "[ngram]", "ngram_gpu", "suffix")
_HUB_VARIABLES = ("HF_", "HUGGING", "MODELSCOPE", "VLLM_USE_MODELSCOPE")
CONFIGS = ("config.json", "params.json")


@dataclass(frozen=True)
class Fetched:
    engine: Arguments
    """The case's engine arguments, with `model`, and with every model as a local folder."""
    reference: str
    """The folder of the model that scores the output."""
    revisions: dict[str, str]
    hub_names: dict[str, str] = field(default_factory=dict)
    """Of each folder that was fetched."""


def portable(arguments: Arguments, models: Fetched, with_revisions: bool = False) -> Arguments:
    """With each model of the hub under its name, and not as this machine's copy."""
    named = dict(arguments)
    for key, revision in (("model", "revision"), ("tokenizer", "tokenizer_revision")):
        if name := models.hub_names.get(str(named.get(key))):
            named[key] = name
            if with_revisions and name in models.revisions:
                named[revision] = models.revisions[name]
    if isinstance(drafter := named.get("speculative_config"), dict):
        named["speculative_config"] = portable(drafter, models, with_revisions)
    return named


class Models:
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self.pinned: dict[str, str] = {}
        """The revisions that this run has used, before an interruption too."""
        self._answers: dict[tuple[object, ...], Downloaded | JobFailed] = {}

    def fetch(self, plan: Plan, clock: Clock) -> Fetched:
        """Raises `Unavailable` where a model is not to be had."""
        if not plan.model:
            return Fetched(plan.engine, "", {})
        revisions: dict[str, str] = {}
        hub_names: dict[str, str] = {}
        weights = plan.settings.stage == "generate"

        def folder(name: Any, revision: Any = None, weights: bool = weights) -> str:
            if local := _local(str(name), plan):
                return local
            answer = self._download(str(name), revision, weights, plan, clock)
            if answer.revision:
                revisions[name] = answer.revision
            hub_names[answer.path] = name
            return answer.path

        engine = copy.deepcopy(plan.engine)
        real_weights = weights and engine.get("load_format") != "dummy"
        engine["model"] = folder(plan.model, engine.pop("revision", None), real_weights)
        if engine.get("tokenizer"):
            engine["tokenizer"] = folder(engine["tokenizer"], engine.pop("tokenizer_revision", None), False)
        drafter = engine.get("speculative_config")
        if isinstance(drafter, dict) and drafter.get("model") not in (None, *_DRAFTERS_WITHOUT_MODEL):
            own = drafter["model"] == TARGET
            drafter["model"] = engine["model"] if own else folder(drafter["model"], drafter.pop("revision", None))
        judge = plan.settings.judge.model
        reference = folder(judge) if judge and weights else engine["model"]
        if Path(engine["model"]).is_dir() and not any(Path(engine["model"], name).exists() for name in CONFIGS):
            raise Unavailable("ModelUnavailable", f"{plan.model} is no model: it has no config.json", "fetch")
        return Fetched(engine, reference, revisions, hub_names)

    def _download(self, name: str, revision: str | None, weights: bool, plan: Plan, clock: Clock) -> Downloaded:
        hub = {variable: value for variable, value in plan.env.items() if variable.startswith(_HUB_VARIABLES)}
        if isinstance(token := plan.engine.get("hf_token"), str):
            hub["HF_TOKEN"] = token
        key = name, revision, weights, tuple(sorted(hub.items()))
        if key not in self._answers:
            clock.enter("fetch", plan.settings.timeouts.fetch)
            job = FetchJob(name, revision or self.pinned.get(name), weights)
            env = with_variables(plan.hardware.host.env, hub)
            try:
                self._answers[key] = self._launcher.ask(job, Downloaded, env, clock)
            except JobFailed as failure:
                self._answers[key] = failure
        answer = self._answers[key]
        if isinstance(answer, JobFailed):
            message = f"cannot fetch {name}: {answer.kind}: {answer}"
            raise Unavailable("ModelUnavailable", message, "fetch")
        if not revision and answer.revision:
            self.pinned.setdefault(name, answer.revision)
        return answer


def _local(name: str, plan: Plan) -> str | None:
    """A path, from the current folder or from the matrix file's."""
    for path in (Path(name).expanduser(), plan.case.matrix.path.parent / name):
        if path.exists():
            return str(path.absolute())
    if name.startswith(("/", ".", "~")):
        raise Unavailable("ModelUnavailable", f"the model folder {name} does not exist", "fetch")
    return None
