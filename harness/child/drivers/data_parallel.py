"""Drives data-parallel engines through `AsyncLLM`, because `vllm.LLM` refuses data parallelism in one process.

A matrix's `ranks` setting says how much work the last data-parallel rank gets: `busy`, `idle` or `uneven`.
`CannotExercise` means that a request cannot be tested in this way, which is not a failure of the device.
"""

from __future__ import annotations

import asyncio
import inspect
import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..exceptions import CannotExercise, RequestRefused
from ..protocol.engine import Ranks
from ..protocol.requests import Output, Pooling, Request
from ..protocol.wire import Arguments
from .admission import is_refusal, refusal_of
from .objects import lora_request, output_from_vllm, sampling_params, vllm_prompt
from .protocol import Driver

# With `ranks: uneven`, the last rank gets requests with these numbers of tokens.
UNEVEN_PROMPT = 6
UNEVEN_NEW_TOKENS = 3
WAIT_SECONDS = 0.05
"""The longest time for which `step` waits. The engines run in other processes, at their own pace."""
NEEDS_THE_SERVER = "under data parallelism, images and pooling need 'entrypoint: server'"


class DataParallel(Driver):
    def __init__(self, arguments: Arguments, ranks: Ranks = "busy") -> None:
        from vllm.engine.arg_utils import AsyncEngineArgs
        from vllm.v1.engine.async_llm import AsyncLLM

        async def build() -> Any:
            return AsyncLLM.from_engine_args(AsyncEngineArgs(**arguments))

        self._last_rank = arguments["data_parallel_size"] - 1
        self._ranks = ranks
        self._tasks: dict[str, asyncio.Task[Output]] = {}
        self._loop = asyncio.new_event_loop()
        self._run = self._loop.run_until_complete
        self.llm = self._run(build())

    def route(self, requests: Sequence[Request]) -> list[Request]:
        """Every rank gets all of the requests, except that the last may get none (`idle`) or fewer (`uneven`)."""
        if any(request.rank is not None for request in requests):
            return list(requests)
        shorter = [
            Request(each.prompt[-UNEVEN_PROMPT:], UNEVEN_NEW_TOKENS, medium=each.medium) for each in requests[:2]
        ]
        for_the_last = {"busy": list(requests), "idle": [], "uneven": shorter}[self._ranks]
        routed = [replace(request, rank=rank) for rank in range(self._last_rank) for request in requests]
        return routed + [replace(request, rank=self._last_rank) for request in for_the_last]

    def submit(self, requests: Sequence[Request], logprobs: int | None) -> list[str]:
        if any(request.chat for request in requests):
            raise CannotExercise(NEEDS_THE_SERVER)
        request_ids = [uuid.uuid4().hex for _ in requests]
        for request_id, request in zip(request_ids, requests):
            self._tasks[request_id] = self._loop.create_task(self._final_output(request_id, request, logprobs))
        return request_ids

    def step(self) -> dict[str, Output]:
        self._run(asyncio.wait(self._tasks.values(), timeout=WAIT_SECONDS) if self._tasks else asyncio.sleep(0))
        finished = [request_id for request_id, task in self._tasks.items() if task.done()]
        return {request_id: self._tasks.pop(request_id).result() for request_id in finished}

    def abort(self, request_id: str) -> None:
        """`AsyncLLM.generate` aborts its request when its task is cancelled."""
        if task := self._tasks.pop(request_id, None):
            task.cancel()
            self._run(asyncio.wait([task]))

    def is_busy(self) -> bool:
        return bool(self._tasks)

    def refusal(self, request: Request) -> str | None:
        """vLLM's reason for not accepting the request, or None. The request is not run."""
        prompt, params = vllm_prompt(request), sampling_params(request, None)
        return refusal_of(self.llm, lambda: self._run(self.llm.add_request("admission", prompt, params)))

    def pool(self, pooling: Pooling) -> list[list[float]]:
        raise CannotExercise(NEEDS_THE_SERVER)

    def sleep(self) -> None:
        self._run(self.llm.sleep(level=1))

    def wake(self) -> None:
        self._run(self.llm.wake_up())

    def reset_prefix_cache(self) -> None:
        self._run(self.llm.reset_prefix_cache())

    def preempt_running(self) -> None:
        if "reset_running_requests" in inspect.signature(self.llm.reset_prefix_cache).parameters:
            self._run(self.llm.reset_prefix_cache(reset_running_requests=True))

    def call_workers(self, method: Any, *args: Any) -> list[Any]:
        return list(self._run(self.llm.collective_rpc(method, args=args)))

    def close(self) -> None:
        self.llm.shutdown()
        # The shutdown cancels some tasks, which need one more turn of the loop to end.
        self._run(asyncio.sleep(0))

    async def _final_output(self, request_id: str, request: Request, logprobs: int | None) -> Output:
        from vllm.sampling_params import RequestOutputKind

        params = sampling_params(request, logprobs)
        params.output_kind = RequestOutputKind.FINAL_ONLY
        routing = {"lora_request": lora_request(request), "data_parallel_rank": request.rank}
        stream = self.llm.generate(vllm_prompt(request), params, request_id, **routing)
        try:
            return output_from_vllm([result async for result in stream][-1])
        except Exception as error:
            # A failure of the engine itself arrives as an `EngineDeadError`, for which `is_refusal` is false.
            if is_refusal(error):
                raise RequestRefused from error
            raise
