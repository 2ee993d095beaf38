"""A script's engines behind `AsyncLLM`, since `LLM` refuses data parallelism in one process."""

from __future__ import annotations

import asyncio
import uuid
from collections.abc import Callable
from typing import Any

LOOP = asyncio.new_event_loop()


def build(arguments: dict[str, Any]) -> Any:
    from vllm.engine.arg_utils import AsyncEngineArgs
    from vllm.v1.engine.async_llm import AsyncLLM

    async def start() -> Any:
        return AsyncLLM.from_engine_args(AsyncEngineArgs(**arguments))

    return LOOP.run_until_complete(start())


def generate(llm: Any, *requests: Any) -> list[Any]:
    """Send the requests at once, each to its rank."""
    from vllm.sampling_params import RequestOutputKind, SamplingParams

    async def one(each: Any) -> Any:
        prompt = {"prompt_token_ids": each.prompt} if isinstance(each.prompt, list) else each.prompt
        params = SamplingParams(**each.sampling, output_kind=RequestOutputKind.FINAL_ONLY)
        stream = llm.generate(prompt, params, uuid.uuid4().hex, lora_request=each.adapter, data_parallel_rank=each.rank)
        output = [output async for output in stream][-1]
        output.request = each
        return output

    async def every() -> list[Any]:
        return list(await asyncio.gather(*map(one, requests)))

    return LOOP.run_until_complete(every())


def sleep(llm: Any) -> None:
    LOOP.run_until_complete(llm.sleep(level=1))


def wake(llm: Any) -> None:
    LOOP.run_until_complete(llm.wake_up())


def forget_prefixes(llm: Any) -> None:
    LOOP.run_until_complete(llm.reset_prefix_cache())


def shut_down(llm: Any) -> None:
    llm.shutdown()


def ask_workers(llm: Any, function: Callable[..., Any], *args: Any) -> list[Any]:
    """vLLM gives the answers of the first rank's."""
    return list(LOOP.run_until_complete(llm.collective_rpc(function, args=args)))
