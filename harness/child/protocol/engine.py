"""The messages of the job that builds an engine and runs workloads on it.

The parent (pytest's process) gives the job to a child process, for a case: one test of a matrix. A workload is a set of
requests, and its judge is the code that checks their output. A fork server is a child that forks itself for each job.

The child sends `Platform`, `EngineArguments` and `ResolvedConfig`, and waits for a `BuildDecision`. Once the engine is
built it sends a `ReadBack`. For each workload it then sends `WorkloadStarted`, `WorkloadOutput` and another `ReadBack`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from .common import Job
from .wire import Arguments, Data, Message, Scalar

DispatchMode = Literal["eager", "piecewise", "full"]
"""How a forward pass ran: with no graph, as graphs between which attention runs eagerly, or as one graph."""
Ranks = Literal["busy", "idle", "uneven"]
"""Under data parallelism, whether the last rank gets every request, none, or only short ones."""
Entrypoint = Literal["offline", "server"]
Task = Literal["text", "image", "audio", "pooling"]
"""A kind of request that a model supports."""


@dataclass(frozen=True)
class Modes(Message):
    """The attention backend and the modes that a case requests.

    Each is vLLM's name for it, or `auto` to let vLLM choose.
    """

    backend: str
    cudagraph_mode: str
    compilation_mode: str


@dataclass(frozen=True)
class WorkloadSpec(Message):
    """Tells the child which workload to run, and with which options."""

    name: str
    module: str
    """Where `run(engine, options)` is: the absolute path of a workload's file, or the name of a module of `child`."""
    options: Data = None
    task: Task | None = None
    """The workload is left out if the model does not support this task."""


@dataclass(frozen=True)
class EngineImports(Job):
    """Tells a fork server to import vLLM. Each `EngineJob` can then start in a fork of that process."""

    module = "engine"


@dataclass(frozen=True)
class PrefillEngine(Message):
    """The second engine of a case, which computes each prompt's KV cache for the first to decode from."""

    arguments: Arguments
    modes: Modes
    variables: dict[str, str | None]
    """How its environment differs from the decode engine's. None removes a variable."""


@dataclass(frozen=True)
class EngineJob(Job):
    """Build an engine with these arguments, and run the workloads in `work` on it."""

    module = "engine"
    platform: str
    """The name of the platform on which vLLM must start. On any other, nothing is built."""
    arguments: Arguments
    modes: Modes
    use_small_limits: bool
    """Use a small context, token budget and graph sizes, unless `arguments` sets them."""
    ranks: Ranks
    work: list[WorkloadSpec] = field(default_factory=list)
    """If none of these suits the model, the job stops as soon as vLLM has resolved its configuration."""
    entrypoint: Entrypoint = "offline"
    avoid_backends: list[str] = field(default_factory=list)
    """Use an attention backend other than these, if the platform offers one."""
    open_ended: bool = False
    """After the last workload, the child sends `MoreWorkQuery` instead of shutting the engine down."""
    prefill: PrefillEngine | None = None


@dataclass(frozen=True)
class Platform(Message):
    """The platform that vLLM started on."""

    name: str
    """Its device type, or `rocm`."""
    class_name: str
    in_tree: bool
    """Whether the platform is part of vLLM, and not from a plugin."""
    is_cpu: bool
    """Whether it is vLLM's CPU platform or a subclass. Other platforms can have the device type `cpu` too."""

    def answers_to(self, name: str) -> bool:
        return name.lower() in (self.name.lower(), self.class_name.lower())


@dataclass(frozen=True)
class EngineArguments(Message):
    """The arguments that vLLM is about to get, without those that the harness adds to observe the workers.

    It is sent again if the child changes the arguments, for example to drop a size limit that the harness had set.
    """

    arguments: Arguments
    variables: dict[str, str]
    """The environment variables that the child has set itself."""
    prefill: Arguments | None = None
    """In a pair of engines, the prefill engine's arguments."""


@dataclass(frozen=True)
class Graphs(Message):
    """The graphs that a configuration tells vLLM to capture. Sizes are numbers of tokens, in ascending order."""

    mode: str | None
    sizes: list[int]
    """The sizes of the graphs for any kind of batch. They apply only in a mode that has such graphs."""
    decode_sizes: list[int]
    """The sizes of the graphs for batches that only decode. They apply only in a mode that has such graphs."""


@dataclass(frozen=True)
class Configuration(Message):
    """The parts of a `VllmConfig` that the harness and workloads use."""

    max_model_len: int
    max_num_batched_tokens: int
    max_num_seqs: int
    block_size: int | None
    cache_blocks: int | None
    enable_chunked_prefill: bool
    enable_prefix_caching: bool
    dtype: str
    kv_cache_dtype: str
    quantization: str | None
    compilation_mode: int | None
    graphs: Graphs
    drafts: int
    """The number of speculative tokens."""
    scalars: dict[str, Scalar]
    """Every scalar value that an engine argument can set, including those above, under the argument's name."""
    tasks: list[Task]


@dataclass(frozen=True)
class EngineIdentity(Message):
    """Two cases would build exactly the same engine if both of these digests are equal."""

    engine: str
    """Covers the resolved configuration and the environment variables."""
    code: str
    """Covers the source files that have been imported."""


@dataclass(frozen=True)
class ModelInfo(Message):
    """What a workload and its judge need to know about the model."""

    folder: str
    tokenizer: str
    trust_remote_code: bool
    architectures: list[str]
    vocabulary: int
    """The number of token ids."""
    logprobs: int | None
    """How many logprobs a request asks for at each position. None if this engine's logprobs cannot be judged."""
    pooling_method: str | None = None
    """For a pooling model, the method that vLLM chose, such as `MEAN`."""
    labels: int | None = None
    """For a pooling model, its number of classes."""


@dataclass(frozen=True)
class ResolvedConfig(Message):
    """vLLM has resolved its configuration, and has built nothing yet. The child waits for a `BuildDecision`."""

    configuration: Configuration
    own_graph_sizes: bool
    """Whether the case or the harness chose the graph sizes. Otherwise they are vLLM's defaults."""
    identity: EngineIdentity | None = None
    model: ModelInfo | None = None
    """This and `identity` are None if no workload suits the model, so that there is nothing to build."""


@dataclass(frozen=True)
class BuildDecision(Message):
    """The parent's answer to `ResolvedConfig`. If `build` is False, the job ends."""

    build: bool
    env: dict[str, str] = field(default_factory=dict)
    """Environment variables to set before the build."""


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


@dataclass(frozen=True)
class WorkloadStarted(Message):
    workload: str


@dataclass(frozen=True)
class StepStarted(Message):
    """A workload has begun one of its named parts (not a forward pass). A failure from here on has that name."""

    name: str


@dataclass(frozen=True)
class MemoryQuery(Message):
    """Asks how much device memory is in use. The child waits for a `MemoryInUse`."""


@dataclass(frozen=True)
class MemoryInUse(Message):
    used_bytes: int | None
    """The sum over the cards that are reserved for the case. None if it has none, or if one cannot be read."""


@dataclass(frozen=True)
class HostLockRequest(Message):
    """Asks that no other case run on the host, or allows them again. The child waits for a `HostLockGranted`."""

    exclusive: bool


@dataclass(frozen=True)
class HostLockGranted(Message):
    """The parent's answer to `HostLockRequest`."""


@dataclass(frozen=True)
class CalibrationRequest(Message):
    """Asks the parent to time a standard computation, to show the host's speed.

    The child waits for a `CalibrationResult`.
    """


@dataclass(frozen=True)
class CalibrationResult(Message):
    seconds: float


@dataclass(frozen=True)
class WorkloadOutput(Message):
    """A workload has ended."""

    workload: str
    output: Data
    """What the workload's `run` returned. The parent validates it as that workload's own type."""
    cannot_exercise: str | None = None
    """Why the workload could not run on this model or engine. If this is set, there is no output."""


@dataclass(frozen=True)
class MoreWorkQuery(Message):
    """An `open_ended` job has run all its workloads. The child waits for a `MoreWork`."""


@dataclass(frozen=True)
class MoreWork(Message):
    work: list[WorkloadSpec]
    """If this is empty, the engine shuts down."""
