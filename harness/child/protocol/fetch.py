"""The messages of the job `fetch`."""

from __future__ import annotations

from dataclasses import dataclass

from .common import Job
from .wire import Message


@dataclass(frozen=True)
class FetchJob(Job):
    module = "fetch"
    model: str
    revision: str | None
    weights: bool


@dataclass(frozen=True)
class ModelFolder(Message):
    path: str
    revision: str | None
