"""The messages of the jobs that build no engine: listing packages, fetching a model, scoring, and `doctor`."""

from __future__ import annotations

from dataclasses import dataclass

from .common import Job, Raised
from .wire import Arguments, Message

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


@dataclass(frozen=True)
class FetchJob(Job):
    module = "fetch"
    model: str
    revision: str | None
    weights: bool


@dataclass(frozen=True)
class Downloaded(Message):
    path: str
    revision: str | None


@dataclass(frozen=True)
class ReferenceJob(Job):
    """Answered by `ReferenceReady`, and then each `Questions` by `Scores`."""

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
class Question(Message):
    """A prompt, and the tokens that the engine generated for it."""

    prompt: list[int]
    tokens: list[int]
    asked: list[list[int]]
    """At each position, the tokens whose logprobs are wanted."""


@dataclass(frozen=True)
class Questions(Message):
    questions: list[Question]


@dataclass(frozen=True)
class Position(Message):
    """What the reference makes of one generated token."""

    best: float
    """The highest logprob."""
    logprobs: list[tuple[int, float]]
    text: str
    best_text: str


@dataclass(frozen=True)
class Score(Message):
    prompt_end: str
    positions: list[Position]
    logit_size: float = 0
    """The mean size of the best logits, where the reference can tell."""


@dataclass(frozen=True)
class Scores(Message):
    scores: list[Score]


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
