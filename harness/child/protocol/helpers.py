"""The messages of the jobs that build no engine: listing packages, fetching a model, scoring, `doctor`, discovery."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from .common import Job, Raised
from .engine import Platform
from .requests import Adapter, Logprobs, Medium, Pooling
from .wire import Arguments, Message

PLATFORM_PLUGINS = "vllm.platform_plugins"
GENERAL_PLUGINS = "vllm.general_plugins"
GraphSupport = Literal["ALWAYS", "UNIFORM_BATCH", "UNIFORM_SINGLE_TOKEN_DECODE", "NEVER"]
"""vLLM's `AttentionCGSupport`: the batches that a backend says it can be captured for."""
BEST = 20
"""How many of its best tokens a reference gives at each position. vLLM allows no more by default."""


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


@dataclass(frozen=True)
class FetchJob(Job):
    module = "fetch"
    model: str
    revision: str | None
    weights: bool


@dataclass(frozen=True)
class ModelFolder(Message):
    path: str
    revision: str | None


@dataclass(frozen=True)
class ReferenceJob(Job):
    """Answered by `ReferenceReady`, and then each `Questions` by `Scores` and `PoolingQuestions` by `PooledVectors`."""

    module = "reference"
    model: str
    tokenizer: str
    trust_remote_code: bool
    hf_overrides: Arguments


@dataclass(frozen=True)
class ReferenceReady(Message):
    cannot: str | None
    """Why the host cannot run this model at all."""


@dataclass(frozen=True)
class Rounding(Message):
    """The types, under torch's names, in which an engine computes and keeps its keys and values."""

    dtype: str
    cache_dtype: str
    scale: float = 1
    """Values are multiplied by this before they are rounded, so that each scale gives other rounding errors."""


@dataclass(frozen=True)
class Question(Message):
    """A prompt, and the tokens that the engine generated for it."""

    prompt: list[int]
    tokens: list[int]
    asked: list[list[int]]
    """At each position, the tokens whose logprobs are wanted."""
    adapter: Adapter | None = None
    medium: Medium | None = None
    rounding: Rounding | None = None
    """Answer as an engine that rounds so would."""


@dataclass(frozen=True)
class Questions(Message):
    questions: list[Question]


@dataclass(frozen=True)
class Position(Message):
    """What the reference makes of one generated token."""

    best: float
    """The highest logprob."""
    logprobs: Logprobs
    """Of the best tokens, and of those that were asked for."""
    text: str
    best_text: str
    log_total: float | None = None
    """What a logit is above its logprob, where the reference can tell."""


@dataclass(frozen=True)
class Score(Message):
    """The reference's answer to one `Question`."""

    prompt_end: str
    """The last words of the prompt, for the report."""
    positions: list[Position]
    text: str = ""
    """The generated tokens as the reference's tokenizer decodes them."""


@dataclass(frozen=True)
class Scores(Message):
    scores: list[Score]


@dataclass(frozen=True)
class LayerQuestion(Message):
    """Answered by `LayerErrors`."""

    folder: str
    """Has each worker's trace."""
    tokens: list[int]
    """Those of one request that went through the model."""
    adapter: Adapter | None
    rounding: Rounding | None


@dataclass(frozen=True)
class LayerError(Message):
    """How far one module's output is from the reference's, as a share of its length."""

    name: str
    by_position: list[tuple[int, float]]
    noise: float
    """The most that rounding alone gives."""


@dataclass(frozen=True)
class LayerErrors(Message):
    errors: list[LayerError]
    """In the order in which the modules run."""


@dataclass(frozen=True)
class PoolingQuestions(Message):
    poolings: list[Pooling]
    asked_method: str | None
    """The case's own way to pool, which wins over the model's."""
    default_method: str | None
    """For a model that does not say."""


@dataclass(frozen=True)
class PooledVectors(Message):
    vectors: list[list[list[float]]]
    """For each text of each `Pooling`."""


@dataclass(frozen=True)
class DoctorJob(Job):
    """Answered by `Loading` and `Loaded` in turns, and then by `Finished`."""

    module = "doctor"
    platforms: list[Plugin]
    general: list[Plugin]
    register_only: bool


@dataclass(frozen=True)
class Loading(Message):
    kind: str
    name: str


@dataclass(frozen=True)
class Loaded(Message):
    kind: str
    name: str
    value: str | None = None
    raised: Raised | None = None
    spare: bool = False
    """A class that the platform names, but does not choose by default."""


@dataclass(frozen=True)
class DiscoveryJob(Job):
    module = "discover"


@dataclass(frozen=True)
class BackendClaim(Message):
    name: str
    by_request: bool
    """Asking for this name gives it. Otherwise it can be had only as the platform's own choice."""
    graphs: GraphSupport | None
    unread: str | None = None
    """Why its graph support is not known."""


@dataclass(frozen=True)
class Claims(Message):
    platform: Platform
    visible_env: str | None
    graphs: bool
    """`support_static_graph_mode`. Without it vLLM turns graphs off, whatever a backend declares."""
    backends: list[BackendClaim]
    """For plain decoder attention. The first is the platform's own choice."""
    dtypes: list[str]
    quantizations: list[str]
    """Empty where the platform sets no limit, which claims nothing."""
    sleep: bool
    lora: bool
    inherited: list[str]
    """Those of the platform's members behind these answers that are vLLM's defaults."""
