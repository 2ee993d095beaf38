"""What a workload asks of an engine and what it gets, in one shape for every driver."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from .wire import Arguments, Message

Logprobs = list[tuple[int, float]]
"""Of some tokens, at one position."""

# All are spelt out, since the server would take the rest from the model's generation_config.json.
GREEDY: Arguments = {
    "temperature": 0,
    "top_k": 0,
    "top_p": 1,
    "min_p": 0,
    "repetition_penalty": 1,
    "ignore_eos": True,
}
WITHOUT_LOGPROBS: Arguments = {"logprobs": None}
CACHE_SALT = "cache_salt"
"""Keeps a prompt that is sent to the server apart from others in the prefix cache. It changes no token."""


@dataclass(frozen=True)
class Adapter(Message):
    """A LoRA adapter. The engine and the reference each make it from these two."""

    model: str
    seed: int


@dataclass(frozen=True)
class Medium(Message):
    """An image or a sound. The engine and the reference each make it from these two."""

    kind: Literal["image", "audio"]
    number: int


@dataclass(frozen=True)
class Request(Message):
    """Greedy and of its full length, unless `sampling` says otherwise."""

    prompt: list[int]
    """Empty for a chat whose tokens only the engine can tell."""
    new_tokens: int
    sampling: Arguments = field(default_factory=dict)
    """Under the names that `SamplingParams` and the OpenAI server share."""
    adapter: Adapter | None = None
    medium: Medium | None = None
    chat: str | None = None
    """A user's message. It is sent in place of `prompt`, which the engine must then come to by itself."""
    stream: bool = False

    def parameters(self, logprobs: int | None) -> Arguments:
        return {**GREEDY, "max_tokens": self.new_tokens, "logprobs": logprobs, **self.sampling}


@dataclass(frozen=True)
class Completion(Message):
    tokens: list[int]
    logprobs: list[Logprobs]
    text: str = ""
    finish_reason: str | None = None


@dataclass(frozen=True)
class Output(Message):
    prompt: list[int]
    cached_tokens: int | None
    completions: list[Completion]
    prompt_logprobs: list[Logprobs] = field(default_factory=list)
    """For each token of the prompt but the first."""
    chunks: int = 1
    """In how many parts it came."""


@dataclass(frozen=True)
class Pooling(Message):
    """Texts for a pooling model, each of which gives a vector."""

    task: Literal["embed", "classify", "score"]
    texts: list[str]
    query: str = ""
    """What `score` pairs with each text."""
