"""The `text` workload: greedy generation with logprobs."""

from __future__ import annotations

import dataclasses
import functools

from ..protocol.engine import TextOptions
from ..protocol.requests import CACHE_SALT, Request
from ..stops import CannotExercise, RequestRefused
from . import request_limit, text_plan
from .engine import Call, Engine, Generated

OWN_NEW_TOKENS = 16


def run(engine: Engine, options: TextOptions) -> Generated:
    planned = text_plan.plan(engine.prose(), engine.configuration, options.preempt, options.seed)
    # Before the limit is looked for, which takes requests on a server.
    done = engine.generate(planned.calls[:1]).calls
    refusal = engine.driver.refusal if engine.driver.can_be_asked else functools.partial(_refusal, engine, done)
    plan, limit = request_limit.fit(planned, refusal)
    _, *calls, last = plan.calls
    if options.prompts:
        calls.append((text_plan.OWN, [_own(engine, text) for text in options.prompts]))
    rest = engine.generate([*calls, last])
    return dataclasses.replace(rest, calls=done + rest.calls, not_run=plan.not_run, limit=limit)


def _refusal(engine: Engine, done: list[Call], request: Request) -> str | None:
    """Found by running the request. What it gives is judged with the rest."""
    salted = dataclasses.replace(request, sampling={CACHE_SALT: "admission"})
    try:
        done += engine.generate([(text_plan.ADMISSION, [salted])]).calls
    except RequestRefused as refused:
        return str(refused)
    return None


def _own(engine: Engine, text: str) -> Request:
    prompt = engine.tokenizer().encode(text)
    context = engine.configuration.max_model_len
    if len(prompt) >= context:
        raise CannotExercise(f"one of workload.prompts has {len(prompt):,} tokens, and max_model_len is {context:,}")
    return Request(prompt, min(OWN_NEW_TOKENS, context - len(prompt)))
