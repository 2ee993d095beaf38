"""Requests as vLLM's Python objects, and its outputs as ours."""

from __future__ import annotations

from typing import Any

from ..inputs import adapters, media
from ..protocol.requests import Completion, Logprobs, Output, Request


def prompt(request: Request) -> Any:
    tokens = {"prompt_token_ids": list(request.prompt)}
    if request.medium is None:
        return tokens
    sound = media.audio(request.medium.number), media.SAMPLE_RATE
    return {"encoder_prompt": {"prompt": "", "multi_modal_data": {"audio": sound}}, "decoder_prompt": tokens}


def messages(request: Request) -> list[Any]:
    """In OpenAI's form, which `LLM.chat` takes too."""
    if request.medium is None:
        return [{"role": "user", "content": request.chat}]
    image = {"type": "image_url", "image_url": {"url": media.image_url(request.medium.number)}}
    return [{"role": "user", "content": [image, {"type": "text", "text": request.chat}]}]


def params(request: Request, logprobs: int | None) -> Any:
    from vllm import SamplingParams

    given = request.parameters(logprobs)
    if "logit_bias" in given:  # JSON has only text for keys.
        given["logit_bias"] = {int(token): bias for token, bias in given["logit_bias"].items()}
    if "structured_outputs" in given:
        from vllm.sampling_params import StructuredOutputsParams

        given["structured_outputs"] = StructuredOutputsParams(**given["structured_outputs"])
    return SamplingParams(**given)


def lora(request: Request) -> Any:
    if request.adapter is None:
        return None
    from vllm.lora.request import LoRARequest

    # vLLM keeps the number 0 for the base model.
    return LoRARequest(adapters.name_of(request.adapter), request.adapter.seed + 1, adapters.folder(request.adapter))


def output(result: Any) -> Output:
    completions = [
        Completion(list(map(int, each.token_ids)), _rows(each.logprobs), each.text, each.finish_reason)
        for each in result.outputs
    ]
    cached = getattr(result, "num_cached_tokens", None)
    return Output(list(result.prompt_token_ids or ()), cached, completions, _rows(result.prompt_logprobs)[1:])


def _rows(rows: Any) -> list[Logprobs]:
    return [[(int(token), float(entry.logprob)) for token, entry in (row or {}).items()] for row in rows or ()]
