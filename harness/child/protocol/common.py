"""The messages of every job."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from .wire import Message


class Job(Message):
    """What a child is asked to do."""

    module: ClassVar[str]
    """The module in `child.jobs` that does it."""


@dataclass(frozen=True)
class Start(Message):
    """The parent's first message."""

    job: Job
    folder: str
    """Where the job's processes write their incidents and stacks."""


@dataclass(frozen=True)
class Hello(Message):
    keeper: int
    """The id of the process below which all of the job's stay."""


@dataclass(frozen=True)
class Phase(Message):
    """Starts a phase, and with it the parent's deadline."""

    name: str


@dataclass(frozen=True)
class Preloaded(Message):
    """A fork server has imported what its jobs share."""

    unsafe: str | None
    """Why a fork of it might differ from a fresh process."""


@dataclass(frozen=True)
class Finished(Message):
    """A job that has no other answer has done all that it was asked."""


@dataclass(frozen=True)
class Error(Message):
    """One exception."""

    type: str
    bases: list[str]
    message: str
    traceback: str
    ours: bool = False
    """The harness's own code raised it."""
    written: bool | None = None
    """It comes from a `raise` or an `assert`, and not from the interpreter or a compiled library. None is unknown."""


@dataclass(frozen=True)
class Raised(Message):
    """An exception with those that it was raised from, outermost first. As an event, it has ended the job."""

    chain: list[Error]


@dataclass(frozen=True)
class Incident(Message):
    """Something that befell one of a job's processes."""

    time: float
    """On the monotonic clock, which all processes share."""
    pid: int


@dataclass(frozen=True)
class Logged(Incident):
    """The process logged an exception. It may have gone on."""

    logger: str
    text: str
    raised: Raised


@dataclass(frozen=True)
class Exited(Incident):
    """The process ended with a return code other than 0."""

    returncode: int


@dataclass(frozen=True)
class Signalled(Incident):
    """Another process of the job sent it a signal, as vLLM does to end its workers."""

    signal: int
