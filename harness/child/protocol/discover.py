"""The messages of the job behind `vllm-matrix init --discover`, which asks a platform what it says it supports."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from .common import Job
from .engine import Platform
from .wire import Message

GraphSupport = Literal["ALWAYS", "UNIFORM_BATCH", "UNIFORM_SINGLE_TOKEN_DECODE", "NEVER"]
"""The members of vLLM's `AttentionCGSupport`. Each says for which batches a backend can be captured in a graph."""


@dataclass(frozen=True)
class DiscoveryJob(Job):
    """The child process that gets this job answers with `PlatformCapabilities`."""

    module = "discover"


@dataclass(frozen=True)
class BackendCapabilities(Message):
    """What an attention backend declares."""

    name: str
    by_request: bool
    """Whether requesting this name gives this backend. Otherwise it is used only when the platform chooses it."""
    graphs: GraphSupport | None
    unread: str | None = None
    """Why `graphs` could not be read, if it is None."""


@dataclass(frozen=True)
class PlatformCapabilities(Message):
    """What a platform declares. None of it has been tested."""

    platform: Platform
    visible_env: str | None
    """The environment variable that selects the visible devices, if the platform has one."""
    graphs: bool
    """The answer of `support_static_graph_mode`. If it is False, vLLM turns graphs off whatever a backend declares."""
    backends: list[BackendCapabilities]
    """The backends for ordinary decoder attention. The first is the platform's default."""
    dtypes: list[str]
    quantizations: list[str]
    """This is empty if the platform does not restrict them, which does not mean that it supports any."""
    sleep: bool
    """Whether it supports sleep mode."""
    lora: bool
    inherited: list[str]
    """The attributes, such as `supported_dtypes`, that the platform does not set, so that vLLM's default was read."""
    architectures: dict[str, bool] = field(default_factory=dict)
    """Each model architecture that a plugin adds to vLLM or replaces in it, and whether it can be made a miniature."""

    def is_own_claim(self, attribute: str) -> bool:
        """Whether the platform's authors chose this answer. vLLM's defaults are written for its own platforms only."""
        return self.platform.in_tree or attribute not in self.inherited
