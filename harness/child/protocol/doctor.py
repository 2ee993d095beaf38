"""The messages of the job `doctor`."""

from __future__ import annotations

from dataclasses import dataclass

from .common import Job, Raised
from .packages import Plugin
from .wire import Message


@dataclass(frozen=True)
class DoctorJob(Job):
    """Answered by `Loading` and `Loaded` in turns, and then by `Finished`."""

    module = "doctor"
    platforms: list[Plugin]
    general: list[Plugin]
    register_only: bool


@dataclass(frozen=True)
class Loading(Message):
    kind: str
    name: str


@dataclass(frozen=True)
class Loaded(Message):
    kind: str
    name: str
    value: str | None = None
    raised: Raised | None = None
    spare: bool = False
    """A class that the platform names, but does not choose by default."""
