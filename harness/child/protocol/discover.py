"""The messages of the job `discover`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from .common import Job
from .engine import Platform
from .wire import Message

GraphSupport = Literal["ALWAYS", "UNIFORM_BATCH", "UNIFORM_SINGLE_TOKEN_DECODE", "NEVER"]
"""vLLM's `AttentionCGSupport`: the batches that a backend says it can be captured for."""


@dataclass(frozen=True)
class DiscoveryJob(Job):
    module = "discover"


@dataclass(frozen=True)
class BackendCapabilities(Message):
    name: str
    by_request: bool
    """Asking for this name gives it. Otherwise it can be had only as the platform's own choice."""
    graphs: GraphSupport | None
    unread: str | None = None
    """Why its graph support is not known."""


@dataclass(frozen=True)
class PlatformCapabilities(Message):
    platform: Platform
    visible_env: str | None
    graphs: bool
    """`support_static_graph_mode`. Without it vLLM turns graphs off, whatever a backend declares."""
    backends: list[BackendCapabilities]
    """For plain decoder attention. The first is the platform's own choice."""
    dtypes: list[str]
    quantizations: list[str]
    """Empty where the platform sets no limit, which claims nothing."""
    sleep: bool
    lora: bool
    inherited: list[str]
    """Those of the platform's members behind these answers that are vLLM's defaults."""
