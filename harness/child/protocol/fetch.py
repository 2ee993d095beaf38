"""The messages of the job that downloads a model from a hub."""

from __future__ import annotations

from dataclasses import dataclass

from .common import Job
from .wire import Message


@dataclass(frozen=True)
class FetchJob(Job):
    """pytest's process sends this to a child process, which answers with a `ModelFolder`."""

    module = "fetch"
    model: str
    revision: str | None
    weights: bool
    """Whether to download the weights too, and not only the configuration and the tokenizer."""


@dataclass(frozen=True)
class ModelFolder(Message):
    """Where a model's files are on this machine, and which revision they are, if that is known."""

    path: str
    revision: str | None
