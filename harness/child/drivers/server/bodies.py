"""Converts a `Request` to a body for the OpenAI API, and the API's answer to an `Output`.

`Request` and `Output` are the harness's classes, which are the same for the server and for the offline engine.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ...protocol.requests import Completion, Logprobs, Output, Request
from ...protocol.wire import Arguments
from ..objects import chat_messages

# These are vLLM's extensions of the API. Without them the answer has only text, and token ids are needed to check it.
_AS_IDS = {"return_token_ids": True, "return_tokens_as_token_ids": True}


def generation_request(request: Request, logprobs: int | None, model: str) -> tuple[str, Arguments]:
    """Returns the path and the body of the HTTP request."""
    body = {**request.parameters(logprobs), **_AS_IDS, "stream": request.stream}
    body["model"] = request.adapter.lora_name() if request.adapter else model
    if request.embeddings:
        return "/v1/completions", {
            **body,
            "prompt": None,
            "prompt_embeds": request.embeddings.as_base64(request.prompt),
        }
    if request.chat is None:
        return "/v1/completions", {**body, "prompt": request.prompt}
    count = body["logprobs"]
    chat = {"messages": chat_messages(request), "logprobs": count is not None, "top_logprobs": count}
    return "/v1/chat/completions", {**body, **chat}


def output_of(answers: Iterable[Any]) -> Output:
    """`answers` is either one whole answer, or the chunks of a stream."""
    answers = list(answers)
    choices = [choice for answer in answers for choice in answer["choices"]]
    prompts = (each.get("prompt_token_ids") for each in (*answers, *choices))
    indexes = sorted({choice["index"] for choice in choices})
    details = (answers[-1].get("usage") or {}).get("prompt_tokens_details") or {}
    prompt_rows = choices[0].get("prompt_logprobs") or []
    return Output(
        prompt=next(filter(None, prompts), []),
        cached_tokens=details.get("cached_tokens", 0),
        completions=[_completion([choice for choice in choices if choice["index"] == index]) for index in indexes],
        prompt_logprobs=[[(int(token), entry["logprob"]) for token, entry in row.items()] for row in prompt_rows[1:]],
        chunks=sum(bool(choice.get("token_ids")) for choice in choices),
        kv_transfer_params=answers[-1].get("kv_transfer_params"),
    )


def _completion(parts: list[Any]) -> Completion:
    """Join the parts of one choice. A stream has one part in each chunk."""
    messages = [part.get("message") or part.get("delta") or {} for part in parts]
    return Completion(
        tokens=[token for part in parts for token in part.get("token_ids") or ()],
        logprobs=[row for part in parts for row in _rows(part.get("logprobs") or {})],
        text="".join(part.get("text") or message.get("content") or "" for part, message in zip(parts, messages)),
        finish_reason=parts[-1].get("finish_reason"),
        # vLLM 0.11 has the second name.
        reasoning="".join(each.get("reasoning") or each.get("reasoning_content") or "" for each in messages),
        tool_calls=_tool_calls(messages),
    )


def _tool_calls(messages: list[Any]) -> list[tuple[str, str]]:
    """A stream sends each call in pieces, which have the call's `index`."""
    pieces: dict[int, list[Any]] = {}
    for message in messages:
        for number, call in enumerate(message.get("tool_calls") or ()):
            pieces.setdefault(call.get("index", number), []).append(call.get("function") or {})
    return [
        ("".join(each.get("name") or "" for each in call), "".join(each.get("arguments") or "" for each in call))
        for call in pieces.values()
    ]


def _rows(logprobs: Any) -> list[Logprobs]:
    """The chat API and the completions API each have their own format for logprobs."""
    if "content" in logprobs:
        entries = [(position, *position["top_logprobs"]) for position in logprobs["content"] or ()]
        rows = [{entry["token"]: entry["logprob"] for entry in row} for row in entries]
    else:
        rows = logprobs.get("top_logprobs", [])
    return [[(int(token.removeprefix("token_id:")), logprob) for token, logprob in row.items()] for row in rows]
