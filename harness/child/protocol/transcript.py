"""What a workload did to an engine, and what the engine answered.

A workload is a set of test requests with a check of their output. A `step` is the name of one part of a workload, and
not a forward pass of the engine.

An `Action` is sent to pytest's process before it is done, so that it can be repeated even if it kills the engine. A
`Transcript` collects the answers, and is what most workloads hand to their check.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from .readback import Counts
from .requests import Output, Pooling, Request
from .wire import Message


@dataclass(frozen=True)
class Action(Message):
    """One call of a method of `Engine`, the class through which a workload uses vLLM."""

    method: Literal["generate", "play", "pool", "abort", "sleep", "wake", "reset_prefix_cache", "llm", "refused"]
    """`llm` means that the workload used the `vllm.LLM` object directly, so what it did cannot be repeated.

    `refused` is no call. It says that the engine did not accept the `generate` or `play` just before it.
    """
    step: str
    requests: list[Request] = field(default_factory=list)
    pooling: Pooling | None = None
    workload: str = field(default="", compare=False)

    def arguments(self) -> list[Any]:
        """The arguments with which the method was called."""
        return [self.step, *filter(None, (self.requests, self.pooling))]


@dataclass(frozen=True)
class Batch:
    """Requests that were sent in one call, and their outputs in the same order."""

    step: str
    requests: list[Request]
    outputs: list[Output]
    counts: Counts
    """How much vLLM's metrics grew during this batch."""
    seconds: float = field(default=0, compare=False)
    ends: list[int] = field(default_factory=list)
    """For a trace, the engine step at which each request finished or was aborted."""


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
    """The forward passes from the requests' arrival until the engine was idle. None if vLLM does not count them."""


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
    """The workload adds JSON data that the test's report should show."""

    def of_step(self, step: str) -> Transcript:
        """Only the answers of one step."""
        lists = {name: value for name, value in vars(self).items() if isinstance(value, list)}
        kept: dict[str, Any] = {name: [each for each in value if each.step == step] for name, value in lists.items()}
        return replace(self, **kept)
