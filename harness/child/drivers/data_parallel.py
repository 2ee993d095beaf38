"""Several engines behind `AsyncLLM`, since `LLM` refuses data parallelism in one process."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Sequence
from typing import Any

from ..protocol import wire
from ..protocol.engine import Counts, EngineJob, Ranks, Worker
from ..protocol.requests import Output, Pooling, Request
from ..readback.metrics import read_counts
from ..stops import CannotExercise, RequestRefused
from . import admission, objects
from .protocol import Driver, read_back_through_files

UNEVEN_PROMPT = 6
UNEVEN_NEW_TOKENS = 3
_NEEDS_THE_SERVER = "under data parallelism, images and pooling need 'entrypoint: server'"


def route(requests: Sequence[Request], ranks: Ranks, last_rank: int) -> list[tuple[int, Request]]:
    """Every rank gets the whole call, except that the last gets nothing (`idle`) or less (`uneven`)."""
    shorter = [Request(each.prompt[-UNEVEN_PROMPT:], UNEVEN_NEW_TOKENS, medium=each.medium) for each in requests[:2]]
    for_the_last = {"busy": list(requests), "idle": [], "uneven": shorter}[ranks]
    routed = [(rank, request) for rank in range(last_rank) for request in requests]
    return routed + [(last_rank, request) for request in for_the_last]


class DataParallel(Driver):
    def __init__(self, arguments: wire.Arguments, job: EngineJob) -> None:
        from vllm.engine.arg_utils import AsyncEngineArgs
        from vllm.v1.engine.async_llm import AsyncLLM

        async def build() -> Any:
            return AsyncLLM.from_engine_args(AsyncEngineArgs(**arguments))

        self._last_rank = arguments["data_parallel_size"] - 1
        self._ranks = job.ranks
        self._ids = itertools.count()
        self._run = asyncio.new_event_loop().run_until_complete
        self._llm = self._run(build())

    @staticmethod
    def suits(job: EngineJob) -> bool:
        size = job.arguments.get("data_parallel_size")
        return isinstance(size, int) and size > 1

    @property
    def llm(self) -> Any:
        return self._llm

    def read_back(self) -> list[Worker]:
        return read_back_through_files(self.call_workers)

    def counts(self) -> Counts:
        return read_counts()

    def refusal(self, request: Request) -> str | None:
        prompt, params = objects.prompt(request), objects.params(request, None)
        return admission.refusal(self._llm, lambda: self._run(self._llm.add_request("admission", prompt, params)))

    def generate(self, requests: Sequence[Request], logprobs: int | None) -> tuple[list[Request], list[Output]]:
        if any(request.chat for request in requests):
            raise CannotExercise(_NEEDS_THE_SERVER)
        routed = route(requests, self._ranks, self._last_rank)

        async def everything() -> list[Output]:
            return list(await asyncio.gather(*(self._one(rank, request, logprobs) for rank, request in routed)))

        return [request for _, request in routed], self._run(everything())

    def pool(self, pooling: Pooling) -> list[list[float]]:
        raise CannotExercise(_NEEDS_THE_SERVER)

    def sleep(self) -> None:
        self._run(self._llm.sleep(level=1))

    def wake(self) -> None:
        self._run(self._llm.wake_up())

    def forget_prefixes(self) -> None:
        self._run(self._llm.reset_prefix_cache())

    def close(self) -> None:
        self._llm.shutdown()
        self._run(asyncio.sleep(0))  # Lets the tasks that the shutdown cancelled come to their end.

    def call_workers(self, method: str, *args: str) -> None:
        self._run(self._llm.collective_rpc(method, args=args))

    async def _one(self, rank: int, request: Request, logprobs: int | None) -> Output:
        from vllm.sampling_params import RequestOutputKind

        prompt, params, lora = objects.prompt(request), objects.params(request, logprobs), objects.lora(request)
        params.output_kind = RequestOutputKind.FINAL_ONLY
        stream = self._llm.generate(prompt, params, str(next(self._ids)), lora_request=lora, data_parallel_rank=rank)
        try:
            return objects.output([result async for result in stream][-1])
        except Exception as error:
            # An engine's own failure comes as an `EngineDeadError`, which is none.
            if admission.is_refusal(error):
                raise RequestRefused from error
            raise
