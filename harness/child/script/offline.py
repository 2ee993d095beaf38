"""A script's engine as a `vllm.LLM`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def build(arguments: dict[str, Any]) -> Any:
    from vllm import LLM

    return LLM(**arguments)


def generate(llm: Any, *requests: Any) -> list[Any]:
    """Send the requests as one batch."""
    prompts = [{"prompt_token_ids": each.prompt} if isinstance(each.prompt, list) else each.prompt for each in requests]
    return send(llm.generate, prompts, requests)


def chat(llm: Any, *requests: Any) -> list[Any]:
    return send(llm.chat, [[{"role": "user", "content": each.prompt}] for each in requests], requests)


def send(method: Callable[..., Any], prompts: list[Any], requests: Any) -> list[Any]:
    from vllm import SamplingParams

    params = [SamplingParams(**each.sampling) for each in requests]
    adapters = [each.adapter for each in requests]
    outputs: list[Any] = method(prompts, params, lora_request=adapters if any(adapters) else None, use_tqdm=False)
    for output, each in zip(outputs, requests):
        output.request = each
    return outputs


def grammar(**constraint: Any) -> Any:
    from vllm.sampling_params import StructuredOutputsParams

    return StructuredOutputsParams(**constraint)


def embed(llm: Any, texts: list[str]) -> list[Any]:
    return [each.outputs.embedding for each in llm.embed(texts, use_tqdm=False)]


def classify(llm: Any, texts: list[str]) -> list[Any]:
    return [each.outputs.probs for each in llm.classify(texts, use_tqdm=False)]


def score(llm: Any, texts: list[str], query: str) -> list[Any]:
    return [[each.outputs.score] for each in llm.score(query, texts, use_tqdm=False)]


def sleep(llm: Any) -> None:
    llm.sleep(level=1)


def wake(llm: Any) -> None:
    llm.wake_up()


def forget_prefixes(llm: Any) -> None:
    llm.reset_prefix_cache()


def shut_down(llm: Any) -> None:
    llm.llm_engine.engine_core.shutdown()


def ask_workers(llm: Any, function: Callable[..., Any], *args: Any) -> list[Any]:
    return list(llm.collective_rpc(function, args=args))


def as_users_have_it(llm: Any) -> Any:
    return llm


def metric(llm: Any, name: str) -> float:
    from vllm.v1.metrics.reader import get_metrics_snapshot

    return sum(each.value for each in get_metrics_snapshot() if each.name == name)
