"""Requests as the OpenAI API takes them, and its answers as our outputs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ...inputs import adapters
from ...protocol.requests import Completion, Logprobs, Output, Request
from ...protocol.wire import Arguments
from .. import objects

# vLLM's extensions, without which the judge would have only text.
_AS_IDS = {"return_token_ids": True, "return_tokens_as_token_ids": True}


def generation(request: Request, logprobs: int | None, model: str) -> tuple[str, Arguments]:
    """The path and the body."""
    body = {**request.parameters(logprobs), **_AS_IDS, "stream": request.stream}
    body["model"] = adapters.name_of(request.adapter) if request.adapter else model
    if request.chat is None:
        return "/v1/completions", {**body, "prompt": request.prompt}
    count = body["logprobs"]
    chat = {"messages": objects.messages(request), "logprobs": count is not None, "top_logprobs": count}
    return "/v1/chat/completions", {**body, **chat}


def output(answers: Iterable[Any]) -> Output:
    """From one answer, or from the chunks of a stream."""
    answers = list(answers)
    choices = [choice for answer in answers for choice in answer["choices"]]
    prompts = (each.get("prompt_token_ids") for each in (*answers, *choices))
    numbers = sorted({choice["index"] for choice in choices})
    details = (answers[-1].get("usage") or {}).get("prompt_tokens_details") or {}
    prompt_rows = choices[0].get("prompt_logprobs") or []
    return Output(
        prompt=next(filter(None, prompts), []),
        cached_tokens=details.get("cached_tokens", 0),
        completions=[_completion([choice for choice in choices if choice["index"] == number]) for number in numbers],
        prompt_logprobs=[[(int(token), entry["logprob"]) for token, entry in row.items()] for row in prompt_rows[1:]],
        chunks=sum(bool(choice.get("token_ids")) for choice in choices),
    )


def _completion(parts: list[Any]) -> Completion:
    return Completion(
        tokens=[token for part in parts for token in part.get("token_ids") or ()],
        logprobs=[row for part in parts for row in _rows(part.get("logprobs") or {})],
        text="".join(map(_text, parts)),
        finish_reason=parts[-1].get("finish_reason"),
    )


def _text(part: Any) -> str:
    message = part.get("message") or part.get("delta") or {}
    return part.get("text") or message.get("content") or ""


def _rows(logprobs: Any) -> list[Logprobs]:
    if "content" in logprobs:
        entries = [(position, *position["top_logprobs"]) for position in logprobs["content"] or ()]
        rows = [{entry["token"]: entry["logprob"] for entry in row} for row in entries]
    else:
        rows = logprobs.get("top_logprobs", [])
    return [[(int(token.removeprefix("token_id:")), logprob) for token, logprob in row.items()] for row in rows]
