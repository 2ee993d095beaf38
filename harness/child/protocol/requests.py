"""The requests that a test sends to an engine, and the outputs that it gets, both for `vllm.LLM` and for `vllm serve`.

The reference is the trusted model with which the engine's output is compared.

The code that makes adapters, images, sounds and embeddings is reached only through the methods of `Adapter`, `Medium`
and `Embeddings`. A script that reproduces a failure thus contains that code only if one of its requests needs it.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from .. import embeddings
from ..inputs import adapters, media
from .wire import Arguments, Message

Logprobs = list[tuple[int, float]]
"""Pairs of a token id and its logprob, at one position."""

# Every default is spelt out, because the server would take a missing one from the model's generation_config.json.
GREEDY: Arguments = {
    "temperature": 0,
    "top_k": 0,
    "top_p": 1,
    "min_p": 0,
    "repetition_penalty": 1,
    "ignore_eos": True,
}


@dataclass(frozen=True)
class Adapter(Message):
    """A LoRA adapter with random weights. The engine and the reference each make it from the model and the seed."""

    model: str
    """The folder of the base model."""
    seed: int

    def lora_name(self) -> str:
        return f"adapter-{self.seed}"

    def lora_path(self) -> str:
        """A temporary folder with the adapter's files, for vLLM to load."""
        return adapters.adapter_folder(self.model, self.seed)

    def applied_to(self, model: Any) -> Any:
        """A context within which this Transformers model applies the adapter."""
        return adapters.applied(model, adapters.adapter_matrices(self.model, self.seed))


@dataclass(frozen=True)
class Medium(Message):
    """A generated image or sound. The engine and the reference each make it from the kind and the number."""

    kind: Literal["image", "audio"]
    number: int
    """There are two of each kind, 0 and 1, which are very different from each other."""

    def as_image(self) -> Any:
        return media.image(self.number)

    def as_image_url(self) -> str:
        return media.image_url(self.number)

    def as_sound(self) -> tuple[Any, int]:
        """The samples, and how many there are in a second."""
        return media.audio(self.number), media.SAMPLE_RATE


@dataclass(frozen=True)
class Embeddings(Message):
    """Says that a request's prompt is sent as embeddings in this dtype, and not as token ids."""

    model: str
    """The folder of the model."""
    trust_remote_code: bool
    dtype: str

    def as_tensor(self, tokens: list[int]) -> Any:
        return embeddings.embed(self.model, self.trust_remote_code, self.dtype, tokens)

    def as_base64(self, tokens: list[int]) -> str:
        return embeddings.as_base64(self.as_tensor(tokens))


@dataclass(frozen=True)
class Request(Message):
    """A request to generate. It is greedy and runs to its full length, unless `sampling` says otherwise."""

    prompt: list[int]
    """Token ids. For a chat, the ids that the chat template must give, or an empty list if they are not known."""
    new_tokens: int
    sampling: Arguments = field(default_factory=dict)
    """Sampling parameters, under the names that `SamplingParams` and the OpenAI server share."""
    adapter: Adapter | None = None
    medium: Medium | None = None
    chat: str | None = None
    """A user's message. If it is set, it is sent in place of `prompt`."""
    stream: bool = False
    """Whether the server is asked to stream the output. The offline engine ignores this."""
    rank: int | None = None
    """The data-parallel rank that gets the request."""
    role: Literal["prefill", "decode"] | None = None
    """In a pair of engines, the one that runs the whole request alone. By default it goes through both."""
    embeddings: Embeddings | None = None
    arrives: int = 0
    """In a trace, the number of engine steps that come before the request is sent. Only `Engine.play` reads it."""
    abort_after: int | None = None
    """In a trace, the request is aborted so many engine steps after it was sent, unless it has finished."""
    preempt_after: int | None = None
    """In a trace, all running requests are preempted so many engine steps after this one was sent."""

    def parameters(self, logprobs: int | None) -> Arguments:
        """All sampling parameters. `logprobs` is the number to ask for, unless `sampling` sets one."""
        return {**GREEDY, "max_tokens": self.new_tokens, "logprobs": logprobs, **self.sampling}


@dataclass(frozen=True)
class Completion(Message):
    """One generated sequence."""

    tokens: list[int]
    logprobs: list[Logprobs]
    """One entry for each token, or none if no logprobs were asked for."""
    text: str = ""
    finish_reason: str | None = None
    reasoning: str = ""
    tool_calls: list[tuple[str, str]] = field(default_factory=list)
    """Each call's function, and its arguments as JSON text. The server's parsers take these two out of `text`."""


@dataclass(frozen=True)
class Output(Message):
    """The engine's answer to one `Request`."""

    prompt: list[int]
    cached_tokens: int | None
    """How many tokens of the prompt came from the prefix cache."""
    completions: list[Completion]
    """Empty if the request was aborted."""
    prompt_logprobs: list[Logprobs] = field(default_factory=list)
    """One entry for each token of the prompt except the first."""
    chunks: int = 1
    """The number of parts in which a stream delivered it."""
    kv_transfer_params: Arguments | None = None
    """From a prefill engine, where a decode engine finds the prompt's KV cache."""


@dataclass(frozen=True)
class Pooling(Message):
    """A request to a pooling model. Each text gives one vector."""

    task: Literal["embed", "classify", "score"]
    texts: list[str]
    query: str = ""
    """For the task `score`, the query against which each text is scored."""
