"""What a workload did to an engine, and what the engine answered.

An `Action` is sent to the parent before it is done, so that it can be repeated even if it kills the engine. A
`Transcript` collects the answers, and is what most workloads hand to their judge.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from .engine import Counts
from .requests import Output, Pooling, Request
from .wire import Message


@dataclass(frozen=True)
class Action(Message):
    """One call of a method of `Engine`."""

    method: Literal["generate", "pool", "abort", "sleep", "wake", "reset_prefix_cache", "llm"]
    """`llm` means that the workload took vLLM's own object, so what it did cannot be repeated action by action."""
    step: str
    requests: list[Request] = field(default_factory=list)
    pooling: Pooling | None = None
    workload: str = field(default="", compare=False)

    def arguments(self) -> list[Any]:
        """The arguments with which the method was called."""
        return [self.step, *filter(None, (self.requests, self.pooling))]


@dataclass(frozen=True)
class Batch:
    """Requests that were sent together, and their outputs in the same order."""

    step: str
    requests: list[Request]
    outputs: list[Output]
    counts: Counts
    """How much vLLM's metrics grew during this batch."""
    seconds: float = field(default=0, compare=False)


@dataclass(frozen=True)
class PoolingBatch:
    step: str
    request: Pooling
    vectors: list[list[float]]


@dataclass(frozen=True)
class MemoryRelease:
    """How much device memory the engine gave up when it was put to sleep."""

    step: str
    released_bytes: int | None
    """None if the device's memory cannot be read."""


@dataclass(frozen=True)
class AbortedBatch:
    """Requests that were aborted as soon as the engine had begun to run them."""

    step: str
    requests: list[Request]
    engine_steps: int | None
    """The engine's steps from their arrival until it was idle again. None if vLLM does not count its steps."""


@dataclass(frozen=True)
class Transcript:
    """All answers of the engine to one workload, in the order in which they came."""

    batches: list[Batch] = field(default_factory=list)
    pooling_batches: list[PoolingBatch] = field(default_factory=list)
    memory_releases: list[MemoryRelease] = field(default_factory=list)
    aborted_batches: list[AbortedBatch] = field(default_factory=list)
    steps_not_run: dict[str, str] = field(default_factory=dict)
    """The workload adds each step that it could not run in full, with the reason."""
    evidence: dict[str, Any] = field(default_factory=dict)
    """The workload adds JSON data that the result should show."""

    def of_step(self, step: str) -> Transcript:
        """Only the answers of one step."""
        lists = {name: value for name, value in vars(self).items() if isinstance(value, list)}
        kept: dict[str, Any] = {name: [each for each in value if each.step == step] for name, value in lists.items()}
        return replace(self, **kept)
