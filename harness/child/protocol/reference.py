"""The messages of the job `reference`."""

from __future__ import annotations

from dataclasses import dataclass

from .common import Job
from .requests import Adapter, Logprobs, Medium, Pooling
from .wire import Arguments, Message

REFERENCE_TOP_LOGPROBS = 20
"""How many of its best tokens a reference gives at each position. vLLM allows no more by default."""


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
    cannot_run: str | None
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
