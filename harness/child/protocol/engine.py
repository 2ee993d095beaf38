"""The messages of a job that builds an engine, in the order in which they are sent."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from .common import Job
from .wire import Arguments, Data, Message, Scalar

DispatchMode = Literal["eager", "piecewise", "full"]
"""How a step ran: with no graph, as graphs between which attention runs eagerly, or as one graph."""
Ranks = Literal["busy", "idle", "uneven"]
Entrypoint = Literal["offline", "server"]
Task = Literal["text", "image", "audio", "pooling"]
"""What a model can be asked for."""


@dataclass(frozen=True)
class Modes(Message):
    """Under vLLM's names, or `auto`."""

    backend: str
    cudagraph_mode: str
    compilation_mode: str


@dataclass(frozen=True)
class WorkloadSpec(Message):
    """A workload to run."""

    name: str
    module: str
    """Where `run(engine, options)` is: the absolute path of a workload's file, or the name of a module of `child`."""
    options: Data = None
    task: Task | None = None
    """It is passed over on a model that does not have this."""


@dataclass(frozen=True)
class EngineImports(Job):
    """What a fork server does once for every `EngineJob`."""

    module = "engine"
    model: str
    """Only keeps servers apart, since vLLM remembers things about a model in the process that has seen it."""


@dataclass(frozen=True)
class EngineJob(Job):
    module = "engine"
    platform: str
    arguments: Arguments
    modes: Modes
    shrink: bool
    ranks: Ranks
    work: list[WorkloadSpec] = field(default_factory=list)
    """With none that suits the model, the job stops once vLLM has resolved its configuration."""
    entrypoint: Entrypoint = "offline"
    avoid_backends: list[str] = field(default_factory=list)
    """Use another attention backend than these, if the platform offers one."""
    open_ended: bool = False
    """After its work, the child asks for more."""


@dataclass(frozen=True)
class Platform(Message):
    """The platform that vLLM started on."""

    name: str
    """Its device type, or `rocm`."""
    class_name: str
    in_tree: bool
    is_cpu: bool
    """It is vLLM's CPU platform or derives from it, and does not merely keep its tensors on the host."""

    def answers_to(self, name: str) -> bool:
        return name.lower() in (self.name.lower(), self.class_name.lower())


@dataclass(frozen=True)
class EngineArguments(Message):
    """What vLLM is about to be given, without the harness's instruments. Sent again if a limit of ours is dropped."""

    arguments: Arguments
    variables: dict[str, str]
    """Those that the child has set itself."""


@dataclass(frozen=True)
class Graphs(Message):
    """The graphs that a configuration calls for. Sizes are in tokens, and ascend."""

    mode: str | None
    sizes: list[int]
    """Of the graphs that take any batch, in a mode that has such."""
    decode_sizes: list[int]
    """Of the graphs that take only decodes, in a mode that has such."""


@dataclass(frozen=True)
class Configuration(Message):
    """A `VllmConfig`, as far as the harness looks into it."""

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
    """These and every other scalar that an engine argument sets, under the argument's name."""
    tasks: list[Task]


@dataclass(frozen=True)
class EngineIdentity(Message):
    """Digests that say when two cases would build the very same engine."""

    engine: str
    code: str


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
    """The child then waits for a `BuildDecision`."""

    configuration: Configuration
    own_graph_sizes: bool
    """The case or the harness chose the sizes, and not vLLM."""
    identity: EngineIdentity | None = None
    model: ModelInfo | None = None
    """This and `identity` are None if no workload suits the model, so that there is nothing to build."""


@dataclass(frozen=True)
class BuildDecision(Message):
    build: bool
    env: dict[str, str] = field(default_factory=dict)
    """Variables to build with."""


@dataclass(frozen=True)
class Step(Message):
    """One step of a worker."""

    requests: int
    tokens: int
    prefills: int
    """How many of the requests were still reading their prompts."""
    later_chunks: int
    """How many of those had some of it in the cache already."""
    uniform: bool
    """Each request had as many tokens as a decode has: one, and the drafts."""
    dispatch_mode: DispatchMode


@dataclass(frozen=True)
class Activity(Message):
    """What a worker has done since the build."""

    steps: list[Step] | None
    """None if they could not be watched."""
    drafter: list[DispatchMode]
    """How each call of the drafter ran."""
    replays: dict[str, int] | None
    """The target model's replays, `full` and `piecewise`. None if this device's cannot be counted."""


@dataclass(frozen=True)
class Worker(Message):
    """What one worker reports of itself. None could not be read."""

    configuration: Configuration | None
    loaded: dict[str, Scalar]
    """Settings as the loaded model, its caches and its process groups show them."""
    backends: list[str] | None
    drafter_backends: list[str] | None
    proposer: str | None
    flash_attn_version: int | None
    compiled_by: Literal["vllm", "torch", "nothing"] | None
    counters: dict[str, int] | None
    """vLLM's and Dynamo's counters, as the build left them."""
    activity: Activity
    held_bytes: int | None = None
    """Of its weights and its caches."""
    peak_bytes: int | None = None
    features_in_use: list[str] = field(default_factory=list)
    """The engine arguments, such as `enable_expert_parallel`, whose features the worker was seen to use."""


@dataclass(frozen=True)
class Counts(Message):
    """vLLM's metrics. None could not be read."""

    draft_tokens: int | None = None
    accepted_tokens: int | None = None
    preemptions: int | None = None


@dataclass(frozen=True)
class ReadBack(Message):
    """Sent after the build, so that a later failure does not lose it, and again after each workload."""

    workers: list[Worker]
    counts: Counts
    in_process: bool
    final: bool


@dataclass(frozen=True)
class WorkloadStarted(Message):
    workload: str


@dataclass(frozen=True)
class StepStarted(Message):
    """Names the step of the workload that a failure from here on belongs to."""

    name: str


@dataclass(frozen=True)
class MemoryQuery(Message):
    """The child then waits for a `MemoryInUse`."""


@dataclass(frozen=True)
class MemoryInUse(Message):
    used_bytes: int | None
    """On all of the case's units. None if it has none, or one cannot be read."""


@dataclass(frozen=True)
class HostLockRequest(Message):
    """Asks to have the host alone, or to share it again. The child then waits for a `HostLockGranted`."""

    exclusive: bool


@dataclass(frozen=True)
class HostLockGranted(Message):
    pass


@dataclass(frozen=True)
class CalibrationRequest(Message):
    """The child then waits for a `CalibrationResult`."""


@dataclass(frozen=True)
class CalibrationResult(Message):
    seconds: float


@dataclass(frozen=True)
class WorkloadOutput(Message):
    workload: str
    output: Data
    """What the workload's `run` returned. The parent validates it as that workload's own type."""
    cannot_exercise: str | None = None
    """Why it could not be put to this model or engine. There is no output then."""


@dataclass(frozen=True)
class MoreWorkQuery(Message):
    """The child then waits for a `MoreWork`."""


@dataclass(frozen=True)
class MoreWork(Message):
    work: list[WorkloadSpec]
    """With none, the engine shuts down."""
