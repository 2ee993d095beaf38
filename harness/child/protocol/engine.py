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
    starts_early: bool = False
    """Another engine may have the device until the `BuildDecision` comes."""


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
    has_started_runtime: bool = False
    """Whether torch has started a device's runtime in the child."""


@dataclass(frozen=True)
class BuildDecision(Message):
    """The parent's answer to `ResolvedConfig`. If `build` is False, the job ends."""

    build: bool
    env: dict[str, str] = field(default_factory=dict)
    """Environment variables to set before the build."""
    may_fork_server: bool = False
    """`vllm serve` may run in a fork of the child, which has imported vLLM already."""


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
