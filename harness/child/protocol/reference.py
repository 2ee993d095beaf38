"""The messages of the job that runs the reference, a trusted model with which an engine's output is compared."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..references.parts import spoilt
from .common import Job
from .miniature import DEQUANTISED
from .requests import Adapter, Logprobs, Medium, Pooling
from .wire import Arguments, Message

REFERENCE_TOP_LOGPROBS = 20
"""How many of the most likely tokens a reference reports at each position. This is vLLM's default maximum."""


@dataclass(frozen=True)
class ReferenceJob(Job):
    """Tells a child process to load a model in Transformers, send `ReferenceReady`, and answer until it is stopped.

    It answers `Questions` with `Scores`, `PoolingQuestions` with `PooledVectors`, and `LayerQuestion` with
    `LayerErrors`. Another `ReferenceJob` makes it load that model in place of this one.
    """

    module = "reference"
    model: str
    tokenizer: str
    trust_remote_code: bool
    hf_overrides: Arguments

    def is_dequantised(self) -> bool:
        """Whether the model is a quantised miniature, whose very weights the reference has in float32."""
        return Path(self.model, DEQUANTISED).is_dir()

    def weights(self) -> str:
        """The folder from which the reference loads the model."""
        return str(Path(self.model, DEQUANTISED)) if self.is_dequantised() else self.model


@dataclass(frozen=True)
class ReferenceReady(Message):
    cannot_run: str | None
    """Why the reference cannot run this model on this host. If this is set, the job ends."""
    parts_to_prove: list[str] = field(default_factory=list)
    """If the model's weights are random, the names of its parts that a `SpoiltPart` can spoil."""


@dataclass(frozen=True)
class SpoiltPart(Message):
    """Makes one part of the reference wrong, to learn whether such a fault would show in the output."""

    name: str

    def applied_to(self, model: Any) -> Any:
        """A context within which that part of this Transformers model is wrong."""
        return spoilt(model, self.name)


@dataclass(frozen=True)
class Rounding(Message):
    """The dtype in which an engine computes and the dtype of its KV cache, both under torch's names."""

    dtype: str
    cache_dtype: str
    scale: float = 1
    """Values are multiplied by this before they are rounded, so that each scale gives different rounding errors."""


@dataclass(frozen=True)
class Question(Message):
    """Asks for the reference's logprobs at each of the `tokens` that the engine generated after `prompt`."""

    prompt: list[int]
    tokens: list[int]
    asked: list[list[int]]
    """For each generated position, the token ids whose logprobs are wanted."""
    adapter: Adapter | None = None
    """The LoRA adapter that the request used."""
    medium: Medium | None = None
    """The image or sound that came with the prompt."""
    rounding: Rounding | None = None
    """If this is set, the reference imitates the rounding of an engine with these dtypes."""
    spoilt: SpoiltPart | None = None


@dataclass(frozen=True)
class Questions(Message):
    questions: list[Question]


@dataclass(frozen=True)
class Position(Message):
    """The reference's logprobs at the position of one generated token."""

    best: float
    """The highest logprob."""
    logprobs: Logprobs
    """The logprobs of the most likely tokens, and of the tokens that the question asked for."""
    text: str
    """The text of the token that the engine generated."""
    best_text: str
    """The text of the token that the reference finds most likely."""
    log_total: float | None = None
    """The logsumexp of the logits, so that a logit is its logprob plus this. None if the reference has no logits."""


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
    """Asks how far the output of each module of an engine's model is from the reference's, for one request."""

    folder: str
    """The folder in which each worker has saved the outputs of its modules."""
    tokens: list[int]
    """The request's tokens that went through the model: the prompt, and all generated tokens but the last."""
    adapter: Adapter | None
    rounding: Rounding | None


@dataclass(frozen=True)
class LayerError(Message):
    """How far one module's output is from the reference's.

    An error is relative to the norm of the reference's output.
    """

    name: str
    by_position: list[tuple[int, float]]
    """Pairs of a token's position and the error there."""
    noise: float
    """The largest error that rounding alone causes in this module."""


@dataclass(frozen=True)
class LayerErrors(Message):
    errors: list[LayerError]
    """One for each module, in the order in which the modules run."""


@dataclass(frozen=True)
class PoolingQuestions(Message):
    """Asks for the reference's vectors for some requests to a pooling model."""

    poolings: list[Pooling]
    asked_method: str | None
    """The pooling method that the test requests, such as `MEAN`. It overrides the one in the model's files."""
    default_method: str | None
    """The method to use if neither the test nor the model's files name one."""


@dataclass(frozen=True)
class PooledVectors(Message):
    vectors: list[list[list[float]]]
    """For each `Pooling` request, one vector for each of its texts."""
