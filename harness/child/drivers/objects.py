"""Converts a `Request` to vLLM's Python objects, and vLLM's `RequestOutput` to an `Output`."""

from __future__ import annotations

from typing import Any

from ..inputs.adapters import adapter_folder, adapter_name
from ..inputs.media import SAMPLE_RATE, audio, image_url
from ..protocol.requests import Completion, Logprobs, Output, Request


def vllm_prompt(request: Request) -> Any:
    tokens = {"prompt_token_ids": list(request.prompt)}
    if request.medium is None:
        return tokens
    sound = audio(request.medium.number), SAMPLE_RATE
    return {"encoder_prompt": {"prompt": "", "multi_modal_data": {"audio": sound}}, "decoder_prompt": tokens}


def chat_messages(request: Request) -> list[Any]:
    """The chat in OpenAI's format, which `LLM.chat` takes too."""
    if request.medium is None:
        return [{"role": "user", "content": request.chat}]
    picture = {"type": "image_url", "image_url": {"url": image_url(request.medium.number)}}
    return [{"role": "user", "content": [picture, {"type": "text", "text": request.chat}]}]


def sampling_params(request: Request, logprobs: int | None) -> Any:
    from vllm import SamplingParams

    given = request.parameters(logprobs)
    # Only the server takes a salt. A script may send a request of the server's to `LLM`, to reach the workers.
    given.pop("cache_salt", None)
    if "logit_bias" in given:
        # The request came as JSON, in which every key is text.
        given["logit_bias"] = {int(token): bias for token, bias in given["logit_bias"].items()}
    if "structured_outputs" in given:
        from vllm.sampling_params import StructuredOutputsParams

        given["structured_outputs"] = StructuredOutputsParams(**given["structured_outputs"])
    return SamplingParams(**given)


def lora_request(request: Request) -> Any:
    if request.adapter is None:
        return None
    from vllm.lora.request import LoRARequest

    # vLLM reserves the id 0 for the base model.
    return LoRARequest(adapter_name(request.adapter), request.adapter.seed + 1, adapter_folder(request.adapter))


def our_output(result: Any) -> Output:
    completions = [
        Completion(list(map(int, each.token_ids)), logprob_rows(each.logprobs), each.text, each.finish_reason)
        for each in result.outputs
    ]
    cached = getattr(result, "num_cached_tokens", None)
    return Output(list(result.prompt_token_ids or ()), cached, completions, logprob_rows(result.prompt_logprobs)[1:])


def logprob_rows(rows: Any) -> list[Logprobs]:
    return [[(int(token), float(entry.logprob)) for token, entry in (row or {}).items()] for row in rows or ()]
