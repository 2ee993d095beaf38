"""The messages that every child process exchanges with its parent, pytest's process, whatever its job is."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from .wire import Message


class Job(Message):
    """What a child is asked to do."""

    module: ClassVar[str]
    """The name of the module in `child.jobs` that runs this job."""


@dataclass(frozen=True)
class Start(Message):
    """The parent's first message."""

    job: Job
    folder: str
    """The folder in which the job's processes write each `Incident`, and their Python stacks."""


@dataclass(frozen=True)
class Hello(Message):
    """The child's first message."""

    supervisor_pid: int
    """The id of the process that kills whatever the job leaves running. Every process of the job descends from it."""


@dataclass(frozen=True)
class Phase(Message):
    """The child begins a phase, such as `build`. The parent then starts that phase's deadline."""

    name: str


@dataclass(frozen=True)
class Preloaded(Message):
    """A fork server, which forks a copy of itself for each job, has imported the modules that its jobs need."""

    unsafe: str | None
    """Why a fork of it might behave differently from a new process. None if forking is safe."""


@dataclass(frozen=True)
class Finished(Message):
    """A job that has no other answer to send is complete."""


@dataclass(frozen=True)
class Error(Message):
    """One exception."""

    type: str
    bases: list[str]
    """The names of the classes that its type derives from."""
    message: str
    traceback: str
    raised_by_harness: bool = False
    """The harness's own code raised it."""
    is_explicit: bool | None = None
    """It comes from a `raise` or `assert`, and not from the interpreter or compiled code. None if unknown."""


@dataclass(frozen=True)
class Raised(Message):
    """An exception and the chain of its causes, outermost first. Sent by itself, it says that the job has failed."""

    chain: list[Error]


@dataclass(frozen=True)
class Incident(Message):
    """Something that happened to one of a job's processes. See `child.incidents`."""

    time: float
    """The time on the monotonic clock, which all processes share."""
    pid: int


@dataclass(frozen=True)
class Logged(Incident):
    """The process logged an exception. It may have recovered afterwards."""

    logger: str
    text: str
    raised: Raised


@dataclass(frozen=True)
class Exited(Incident):
    """The process ended with a return code other than 0."""

    returncode: int


@dataclass(frozen=True)
class Signalled(Incident):
    """Another process of the job sent the process a signal, as vLLM does to stop its workers."""

    signal: int
