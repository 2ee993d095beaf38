"""What a workload can ask of an engine, however that is reached."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ..protocol.engine import EngineJob, Worker
from ..protocol.wire import Arguments


@dataclass(frozen=True)
class Request:
    """A greedy request that runs to its full length."""

    prompt: list[int]
    new_tokens: int

    def for_vllm(self, logprobs: int | None) -> tuple[Any, Any]:
        from vllm import SamplingParams

        params = SamplingParams(temperature=0, max_tokens=self.new_tokens, ignore_eos=True, logprobs=logprobs)
        return {"prompt_token_ids": list(self.prompt)}, params


class Driver(Protocol):
    llm: Any
    """vLLM's own object: an `LLM`, or an `AsyncLLM`."""

    def __init__(self, arguments: Arguments, job: EngineJob) -> None:
        """Build the engine."""

    @staticmethod
    def suits(job: EngineJob) -> bool: ...

    def watch(self) -> None:
        """Have the workers record their steps from now on."""

    def read_back(self) -> list[Worker]: ...

    def refusal(self, request: Request) -> str | None:
        """Why the engine would turn a request away, found without running it."""

    def generate(self, requests: Sequence[Request], logprobs: int | None) -> tuple[list[Request], list[Any]]:
        """Returns the requests as they were sent, and vLLM's outputs."""

    def in_process(self) -> bool: ...

    def close(self) -> None: ...
