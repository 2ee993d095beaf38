"""The read-back: the message in which vLLM's workers report what they have loaded, and what they really ran."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from .engine import Configuration
from .wire import Message, Scalar

DispatchMode = Literal["eager", "piecewise", "full"]
"""How a forward pass ran: with no graph, as graphs between which attention runs eagerly, or as one graph."""


@dataclass(frozen=True)
class RequestsSeen(Message):
    """What a worker learnt about the requests of one forward pass, besides their sizes."""

    kinds: list[str]
    """Each kind of request in the batch, such as `greedy with logprobs`. vLLM picks its kernels by these."""
    prefix_hits: int
    """How many of the requests began with a hit in the prefix cache."""
    resumed: int
    """How many of the requests came back from a preemption in this step."""
    aborted: list[str]
    """Where each request was that has been aborted since the step before: `queued`, `in prefill` or `in decode`."""
    new_blocks: int
    """How many blocks of the KV cache the requests were given in this step."""
    highest_block: int
    """The largest id among those blocks, or 0."""


@dataclass(frozen=True)
class Step(Message):
    """One forward pass of a worker's model, over one batch."""

    requests: int
    tokens: int
    prefills: int
    """How many of the requests were still in their prefill."""
    later_chunks: int
    """How many of those prefills already had a part of their prompt in the KV cache."""
    uniform: bool
    """Whether each request had as many tokens as a decode has, which is one plus the speculative tokens."""
    dispatch_mode: DispatchMode
    prefill_tokens: int = 0
    """How many of the tokens belong to prefills."""
    spared_tokens: int = 0
    """How many tokens the requests that begin in this step had in the KV cache already."""
    context: int = 0
    """The number of tokens of the longest request, up to the end of this step."""
    requests_seen: RequestsSeen | None = None
    """None if the scheduler does not tell its workers as much as vLLM's own does."""
    samplers: list[str] = field(default_factory=list)
    """The functions that sampled this step's tokens, such as `flashinfer_sample`, as far as they are known."""


@dataclass(frozen=True)
class Activity(Message):
    """What a worker has done since the engine was built. The two lists start anew after each `MoreWork`."""

    steps: list[Step] | None
    """None if the worker's forward passes could not be observed."""
    drafter: list[DispatchMode]
    """How each call of the speculative decoding drafter ran."""
    replays: dict[str, int] | None
    """The number of `full` and of `piecewise` graph replays of the target model. None if they cannot be counted."""


@dataclass(frozen=True)
class Placement(Message):
    """A worker's ranks in a parallel engine, and the part of the model that it holds."""

    data_rank: int
    pipeline_rank: int
    tensor_rank: int
    layers: list[int]
    shards: int | None
    """Into how many shards a layer's weight is cut. None if the model has none of vLLM's linear layers."""
    shard: int
    """Which of them this worker holds."""
    experts: list[int] | None
    """With expert parallelism, the experts that it holds of a layer."""


@dataclass(frozen=True)
class Worker(Message):
    """What one of vLLM's workers reports about itself. A field is None if it could not be read."""

    configuration: Configuration | None
    loaded: dict[str, Scalar]
    """The values of settings, such as `dtype`, as read from the loaded model, its caches and its process groups."""
    backends: list[str] | None
    """The names of the attention backends that the model uses."""
    drafter_backends: list[str] | None
    proposer: str | None
    """The class name of the speculative decoding drafter."""
    flash_attn_version: int | None
    compiled_by: Literal["vllm", "torch", "nothing"] | None
    counters: dict[str, int] | None
    """The compilation counters of vLLM and of Dynamo, at the end of the build."""
    activity: Activity
    held_bytes: int | None = None
    """The size of the worker's weights and caches."""
    peak_bytes: int | None = None
    """The most that torch's allocator has reserved on the device, or on the CPU the process's peak RSS."""
    features_in_use: list[str] = field(default_factory=list)
    """The engine arguments, such as `enable_expert_parallel`, whose features the worker was seen to use."""
    read_errors: dict[str, str] = field(default_factory=dict)
    """Why each essential thing, such as the attention backend, could not be read."""
    has_vllms_runner: bool = False
    """Whether the model runner's class is one of vLLM's own."""
    quantisation_methods: dict[str, str] | None = None
    """For each class of layer in a quantised model, the method that it computes with."""
    placement: Placement | None = None


@dataclass(frozen=True)
class Counts(Message):
    """Counters from vLLM's metrics. A field is None if it could not be read."""

    draft_tokens: int | None = None
    accepted_tokens: int | None = None
    preemptions: int | None = None
    external_hits: int | None = None


@dataclass(frozen=True)
class ReadBack(Message):
    """What the workers and vLLM's metrics report about the running engine.

    It is sent after the build, so that it is known even if the engine then crashes, and again after each workload.
    """

    workers: list[Worker]
    counts: Counts
    in_process: bool
    """Whether the engine core runs in the child's own process."""
    final: bool
    """Whether the last workload has ended."""
    prefill: ReadBack | None = None
    """In a pair of engines, the same for the prefill engine. The other fields are then the decode engine's."""
