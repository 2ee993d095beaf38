"""The messages of the job that lists what is installed in the Python that runs vLLM."""

from __future__ import annotations

from dataclasses import dataclass

from .common import Job
from .wire import Message

PLATFORM_PLUGINS = "vllm.platform_plugins"
GENERAL_PLUGINS = "vllm.general_plugins"


@dataclass(frozen=True)
class PackagesJob(Job):
    """pytest's process sends this to a child process, which answers with `Packages`."""

    module = "packages"
    wanted: list[str]
    """The packages whose versions go into `Packages.versions`."""


@dataclass(frozen=True)
class Plugin(Message):
    """An entry point in one of vLLM's plugin groups."""

    distribution: str
    group: str
    name: str
    value: str
    """What the entry point refers to, as `module:function`."""


@dataclass(frozen=True)
class Packages(Message):
    python: str
    """The version of Python."""
    installed: dict[str, str]
    """The version of every installed distribution."""
    versions: dict[str, str]
    """The version of each package of `PackagesJob.wanted` that is installed."""
    plugins: list[Plugin]
    backend_by_variable: bool
    """Whether this vLLM takes its attention backend from an environment variable, and not from an argument."""
    source_digest: str = ""
    """A digest that changes when any file of vLLM or of a plugin changes."""
    memory_share: float | None = None
    """This vLLM's default for `gpu_memory_utilization`. None if it could not be read."""
