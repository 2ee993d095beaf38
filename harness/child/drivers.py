"""The two ways into an engine: `LLM`, and `AsyncLLM` for data parallelism, which `LLM` refuses."""

from __future__ import annotations

import asyncio
import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from .workload import SHORT, Request


class Driver(Protocol):
    def call_workers(self, method: str, *args: Any) -> list[Any]: ...

    def read_back(self) -> list[dict[str, Any]]:
        """What each worker reports."""

    def generate(self, requests: Sequence[Request], logprobs: int | None) -> tuple[list[Request], list[Any]]:
        """Returns the requests as they were sent, and vLLM's outputs."""

    def in_process(self) -> bool: ...

    def close(self) -> None: ...


def _inputs(request: Request, logprobs: int | None) -> tuple[Any, Any]:
    from vllm import SamplingParams

    params = SamplingParams(temperature=0, max_tokens=request.new_tokens, ignore_eos=True, logprobs=logprobs)
    return {"prompt_token_ids": list(request.prompt)}, params


class Offline:
    def __init__(self, kwargs: dict[str, Any]) -> None:
        from vllm import LLM

        self.llm = LLM(**kwargs)

    def call_workers(self, method: str, *args: Any) -> list[Any]:
        return list(self.llm.collective_rpc(method, args=args))

    def read_back(self) -> list[dict[str, Any]]:
        return [json.loads(text) for text in self.call_workers("matrix_read_back", None)]

    def generate(self, requests: Sequence[Request], logprobs: int | None) -> tuple[list[Request], list[Any]]:
        prompts, params = zip(*(_inputs(request, logprobs) for request in requests))
        return list(requests), self.llm.generate(list(prompts), list(params), use_tqdm=False)

    def in_process(self) -> bool:
        core = getattr(self.llm.llm_engine, "engine_core", None)
        return core is None or type(core).__name__ == "InprocClient"

    def close(self) -> None:
        if core := getattr(self.llm.llm_engine, "engine_core", None):
            core.shutdown()


class DataParallel:
    def __init__(self, kwargs: dict[str, Any], ranks: str, folder: str) -> None:
        from vllm.engine.arg_utils import AsyncEngineArgs
        from vllm.v1.engine.async_llm import AsyncLLM

        async def build() -> Any:
            return AsyncLLM.from_engine_args(AsyncEngineArgs(**kwargs))

        self._size, self._ranks, self._folder = kwargs["data_parallel_size"], ranks, folder
        self._ids = itertools.count()
        self._loop = asyncio.new_event_loop()
        self._engine = self._loop.run_until_complete(build())

    def call_workers(self, method: str, *args: Any) -> list[Any]:
        return list(self._loop.run_until_complete(self._engine.collective_rpc(method, args=args)))

    def read_back(self) -> list[dict[str, Any]]:
        self.call_workers("matrix_read_back", self._folder)
        return [json.loads(path.read_text()) for path in sorted(Path(self._folder).glob("worker-*.json"))]

    def generate(self, requests: Sequence[Request], logprobs: int | None) -> tuple[list[Request], list[Any]]:
        """Every rank gets the whole call, except that the last gets nothing (`idle`) or less (`uneven`)."""
        shorter = [Request(request.prompt[-SHORT:], 3) for request in requests[:2]]
        last = {"busy": list(requests), "idle": [], "uneven": shorter}[self._ranks]
        routed = [(rank, request) for rank in range(self._size - 1) for request in requests]
        routed += [(self._size - 1, request) for request in last]

        async def one(rank: int, request: Request) -> Any:
            stream = self._engine.generate(*_inputs(request, logprobs), str(next(self._ids)), data_parallel_rank=rank)
            return [output async for output in stream][-1]

        async def everything() -> list[Any]:
            return list(await asyncio.gather(*(one(rank, request) for rank, request in routed)))

        return [request for _, request in routed], self._loop.run_until_complete(everything())

    def in_process(self) -> bool:
        return False

    def close(self) -> None:
        self._engine.shutdown()
        self._loop.run_until_complete(asyncio.sleep(0))
