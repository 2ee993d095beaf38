"""The interface of a model source, such as the hub, and the models that one case (one test of a matrix) gets."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from harness.child.protocol.common import Job
from harness.child.protocol.engine import Task
from harness.child.protocol.fetch import ModelFolder
from harness.child.protocol.wire import Arguments

RunJob = Callable[[Job], ModelFolder]
"""Runs a job, such as a download, in the Python environment that has vLLM. It raises `Unavailable` if the job fails."""


@dataclass(frozen=True)
class ModelRequest:
    name: str
    """The model as the matrix names it."""
    revision: str | None
    needs_weights: bool
    """False if the configuration and the tokenizer are enough."""
    matrix_folder: Path
    """The folder of the matrix's YAML file."""
    cache: Path
    """The harness's cache folder, in which a source may keep what it makes."""
    task: Task = "text"
    """What the case's workload needs the model to do."""


@dataclass(frozen=True)
class Model:
    folder: str
    """An ordinary Hugging Face model folder on this machine."""
    name: str
    """A name by which the same model is found on another machine. For a local model, it is the folder."""
    revision: str | None = None
    recipe: tuple[Any, ...] | None = None
    """A function and its arguments, which return the folder on another machine. A reproducing script calls it."""
    is_known_to_vllm: bool = True
    """Whether vLLM itself finds the model by `name`. If it does not, only `recipe` gives the model."""


class ModelSource(Protocol):
    def __call__(self, request: ModelRequest, run_job: RunJob) -> Model | None:
        """The model, or None if its name is not for this source. Raises `Unavailable` if it cannot be had."""


@dataclass(frozen=True)
class FetchedModels:
    """All models of one case: the model under test, and any tokenizer, draft model or reference model."""

    engine: Arguments
    """The case's engine arguments, in which every model is a local folder."""
    reference: str = ""
    """The folder of the trusted model with which the engine's output is compared."""
    by_folder: dict[str, Model] = field(default_factory=dict)

    @property
    def revisions(self) -> dict[str, str]:
        return {model.name: model.revision for model in self.by_folder.values() if model.revision}

    def portable(self, arguments: Arguments, for_vllm: bool = False) -> Arguments:
        """The arguments with each model under its name, in place of its folder on this machine.

        `for_vllm` adds each model's revision, and keeps the folder of a model that vLLM cannot find by its name.
        """
        named = dict(arguments)
        for key, revision_key in (("model", "revision"), ("tokenizer", "tokenizer_revision")):
            model = self.by_folder.get(str(named.get(key)))
            if model and (model.is_known_to_vllm or not for_vllm):
                named[key] = model.name
                if for_vllm and model.revision:
                    named[revision_key] = model.revision
        if isinstance(drafter := named.get("speculative_config"), dict):
            named["speculative_config"] = self.portable(drafter, for_vllm)
        return named
