"""The `text` workload: greedy generation with logprobs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .. import adapter
from ..drivers.protocol import Request
from ..protocol.engine import Counts, TextOptions
from ..readback.metrics import read_counts
from . import request_limit, text_plan
from .engine import Engine
from .request_limit import RequestLimit

TOP_LOGPROBS = 5


@dataclass(frozen=True)
class Completion:
    tokens: list[int]
    logprobs: list[list[tuple[int, float]]]


@dataclass(frozen=True)
class Output:
    prompt: list[int]
    cached_tokens: int | None
    completions: list[Completion]


@dataclass(frozen=True)
class Call:
    """One call of `generate`."""

    step: str
    requests: list[Request]
    outputs: list[Output]
    counts: Counts
    """vLLM's totals once it had ended."""


@dataclass(frozen=True)
class Generated:
    calls: list[Call]
    logprobs: int | None
    """How many were asked for at each position."""
    vocabulary: int
    not_run: dict[str, str]
    limit: RequestLimit | None


def run(engine: Engine, options: TextOptions) -> Generated:
    tokens = engine.tokenizer().encode(text_plan.prose(), add_special_tokens=False)
    planned = text_plan.plan(tokens, engine.configuration, options.preempt)
    plan, limit = request_limit.fit(planned, engine.driver.refusal)
    logprobs = _logprobs(engine)
    calls = []
    for step, requests in plan.calls:
        engine.step(step, f"prompts of {[len(request.prompt) for request in requests]} tokens")
        sent, outputs = engine.driver.generate(requests, logprobs)
        calls.append(Call(step, sent, [_output(output) for output in outputs], read_counts()))
    return Generated(calls, logprobs, engine.model_config.get_vocab_size(), plan.not_run, limit)


def logprob_pairs(row: Any) -> list[tuple[int, float]]:
    return [(int(token), float(entry.logprob)) for token, entry in (row or {}).items()]


def _logprobs(engine: Engine) -> int | None:
    if engine.configuration.drafts and not adapter.drafts_with_logprobs():
        return None
    allowed: int = engine.model_config.max_logprobs
    return TOP_LOGPROBS if allowed < 0 else min(TOP_LOGPROBS, allowed)


def _output(output: Any) -> Output:
    completions = [
        Completion([int(token) for token in each.token_ids], [logprob_pairs(row) for row in each.logprobs or ()])
        for each in output.outputs
    ]
    return Output(list(output.prompt_token_ids or ()), getattr(output, "num_cached_tokens", None), completions)
