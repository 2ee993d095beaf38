"""Several engines behind `AsyncLLM`, since `LLM` refuses data parallelism in one process."""

from __future__ import annotations

import asyncio
import itertools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import incidents
from ..protocol import wire
from ..protocol.engine import EngineJob, Worker
from . import admission
from .protocol import Request

UNEVEN_PROMPT = 6
UNEVEN_NEW_TOKENS = 3


class DataParallel:
    def __init__(self, arguments: wire.Arguments, job: EngineJob) -> None:
        from vllm.engine.arg_utils import AsyncEngineArgs
        from vllm.v1.engine.async_llm import AsyncLLM

        async def build() -> Any:
            return AsyncLLM.from_engine_args(AsyncEngineArgs(**arguments))

        self._last_rank = arguments["data_parallel_size"] - 1
        self._ranks = job.ranks
        self._ids = itertools.count()
        self._run = asyncio.new_event_loop().run_until_complete
        self.llm = self._run(build())

    @staticmethod
    def suits(job: EngineJob) -> bool:
        size = job.arguments.get("data_parallel_size")
        return isinstance(size, int) and size > 1

    def watch(self) -> None:
        self._run(self.llm.collective_rpc("matrix_watch"))

    def read_back(self) -> list[Worker]:
        folder = os.environ[incidents.FOLDER]
        self._run(self.llm.collective_rpc("matrix_read_back", args=(folder,)))
        return [wire.decode(path.read_text()) for path in sorted(Path(folder).glob("worker-*.json"))]

    def refusal(self, request: Request) -> str | None:
        prompt, params = request.for_vllm(None)
        return admission.refusal(self.llm, lambda: self._run(self.llm.add_request("admission", prompt, params)))

    def generate(self, requests: Sequence[Request], logprobs: int | None) -> tuple[list[Request], list[Any]]:
        """Every rank gets the whole call, except that the last gets nothing (`idle`) or less (`uneven`)."""
        shorter = [Request(request.prompt[-UNEVEN_PROMPT:], UNEVEN_NEW_TOKENS) for request in requests[:2]]
        for_the_last = {"busy": list(requests), "idle": [], "uneven": shorter}[self._ranks]
        routed = [(rank, request) for rank in range(self._last_rank) for request in requests]
        routed += [(self._last_rank, request) for request in for_the_last]

        async def one(rank: int, request: Request) -> Any:
            stream = self.llm.generate(*request.for_vllm(logprobs), str(next(self._ids)), data_parallel_rank=rank)
            return [output async for output in stream][-1]

        async def everything() -> list[Any]:
            return list(await asyncio.gather(*(one(rank, request) for rank, request in routed)))

        return [request for _, request in routed], self._run(everything())

    def in_process(self) -> bool:
        return False

    def close(self) -> None:
        self.llm.shutdown()
        self._run(asyncio.sleep(0))  # Lets the tasks that the shutdown cancelled come to their end.
