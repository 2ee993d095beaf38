"""The interface of a model source, such as the hub, and the models that one case (one test of a matrix) gets."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from harness.child.protocol.common import Job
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


@dataclass(frozen=True)
class Model:
    folder: str
    """An ordinary Hugging Face model folder on this machine."""
    name: str
    """A name by which vLLM finds the same model on another machine. For a local model, it is the folder."""
    revision: str | None = None
    recipe: tuple[Any, ...] | None = None
    """A function and its arguments, which return the folder on another machine. A reproducing script calls it."""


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

    def portable(self, arguments: Arguments, with_revisions: bool = False) -> Arguments:
        """The arguments with each model under its name, in place of its folder on this machine."""
        named = dict(arguments)
        for key, revision_key in (("model", "revision"), ("tokenizer", "tokenizer_revision")):
            if model := self.by_folder.get(str(named.get(key))):
                named[key] = model.name
                if with_revisions and model.revision:
                    named[revision_key] = model.revision
        if isinstance(drafter := named.get("speculative_config"), dict):
            named["speculative_config"] = self.portable(drafter, with_revisions)
        return named
