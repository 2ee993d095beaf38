"""The messages of the job behind `vllm-matrix doctor`, which loads vLLM's plugins one by one to see which fail."""

from __future__ import annotations

from dataclasses import dataclass

from .common import Job, Raised
from .packages import Plugin
from .wire import Message


@dataclass(frozen=True)
class DoctorJob(Job):
    """The child process sends `Loading` and then `Loaded` for each thing that it loads, and `Finished` at the end."""

    module = "doctor"
    platforms: list[Plugin]
    general: list[Plugin]
    """The entry points of `vllm.general_plugins`. `platforms` has those of `vllm.platform_plugins`."""
    register_only: bool
    """Stop after the platform plugins have been registered."""


@dataclass(frozen=True)
class Loading(Message):
    """Sent before something is loaded, so that the command can name it if the child process crashes or hangs."""

    kind: str
    """What it is, such as `platform plugin` or `worker`."""
    name: str


@dataclass(frozen=True)
class Loaded(Message):
    """The result of loading one thing: the text that it returned, if any, or the exception that it raised."""

    kind: str
    name: str
    value: str | None = None
    raised: Raised | None = None
    is_alternative: bool = False
    """Whether it is a class that the platform's source names, but that the platform does not choose by default."""
