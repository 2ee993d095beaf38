"""Converts the harness's `Request` to vLLM's Python objects, and vLLM's `RequestOutput` to the harness's `Output`.

A request's `medium` is a generated image or sound, and its `adapter` is a LoRA adapter made from a seed.
"""

from __future__ import annotations

from typing import Any

from ..protocol.requests import Completion, Logprobs, Output, Request


def vllm_prompt(request: Request) -> Any:
    """Only a sound can be the `medium` here. An image is sent in a chat."""
    tokens: dict[str, object] = {"prompt_token_ids": list(request.prompt)}
    if request.embeddings:
        tokens = {"prompt_embeds": request.embeddings.as_tensor(request.prompt)}
    if "cache_salt" in request.sampling:
        tokens["cache_salt"] = request.sampling["cache_salt"]
    if request.medium is None:
        return tokens
    sound = request.medium.as_sound()
    return {"encoder_prompt": {"prompt": "", "multi_modal_data": {"audio": sound}}, "decoder_prompt": tokens}


def chat_messages(request: Request) -> list[Any]:
    """The chat in OpenAI's format, which `LLM.chat` takes too."""
    if request.medium is None:
        return [{"role": "user", "content": request.chat}]
    picture = {"type": "image_url", "image_url": {"url": request.medium.as_image_url()}}
    return [{"role": "user", "content": [picture, {"type": "text", "text": request.chat}]}]


def sampling_params(request: Request, logprobs: int | None) -> Any:
    from vllm import SamplingParams

    parameters = request.parameters(logprobs)
    # The server takes `cache_salt` among these parameters, and `LLM` takes it with the prompt.
    parameters.pop("cache_salt", None)
    if "kv_transfer_params" in parameters:
        parameters["extra_args"] = {"kv_transfer_params": parameters.pop("kv_transfer_params")}
    if "logit_bias" in parameters:
        # The request came as JSON, in which every key is text.
        parameters["logit_bias"] = {int(token): bias for token, bias in parameters["logit_bias"].items()}
    if "structured_outputs" in parameters:
        from vllm.sampling_params import StructuredOutputsParams

        parameters["structured_outputs"] = StructuredOutputsParams(**parameters["structured_outputs"])
    return SamplingParams(**parameters)


def lora_request(request: Request) -> Any:
    if request.adapter is None:
        return None
    from vllm.lora.request import LoRARequest

    # vLLM reserves the id 0 for the base model.
    return LoRARequest(request.adapter.lora_name(), request.adapter.seed + 1, request.adapter.lora_path())


def output_from_vllm(result: Any) -> Output:
    """The prompt's first token has no logprobs, so its row is dropped."""
    completions = [
        Completion(list(map(int, each.token_ids)), logprob_rows(each.logprobs), each.text, each.finish_reason)
        for each in result.outputs
    ]
    cached = getattr(result, "num_cached_tokens", None)
    prompt, rows = list(result.prompt_token_ids or ()), logprob_rows(result.prompt_logprobs)[1:]
    return Output(prompt, cached, completions, rows, kv_transfer_params=getattr(result, "kv_transfer_params", None))


def logprob_rows(rows: Any) -> list[Logprobs]:
    return [[(int(token), float(entry.logprob)) for token, entry in (row or {}).items()] for row in rows or ()]
