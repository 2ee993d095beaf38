"""The messages of the job `packages`."""

from __future__ import annotations

from dataclasses import dataclass

from .common import Job
from .wire import Message

PLATFORM_PLUGINS = "vllm.platform_plugins"
GENERAL_PLUGINS = "vllm.general_plugins"


@dataclass(frozen=True)
class PackagesJob(Job):
    module = "packages"
    wanted: list[str]


@dataclass(frozen=True)
class Plugin(Message):
    """An entry point in one of vLLM's groups."""

    distribution: str
    group: str
    name: str
    value: str


@dataclass(frozen=True)
class Packages(Message):
    python: str
    installed: dict[str, str]
    """Every distribution's version."""
    versions: dict[str, str]
    """The versions of the wanted packages, where installed."""
    plugins: list[Plugin]
    backend_by_variable: bool
    """Whether this vLLM takes its attention backend from the environment."""
    source_digest: str = ""
    """Changes when any file of vLLM or of a plugin changes."""
