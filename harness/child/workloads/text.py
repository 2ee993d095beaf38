"""The `text` workload: greedy generation with logprobs."""

from __future__ import annotations

import dataclasses

from ..protocol.engine import TextOptions
from ..protocol.requests import Request
from ..stops import CannotExercise
from . import request_limit, text_plan
from .engine import Engine, Generated

OWN_NEW_TOKENS = 16


def run(engine: Engine, options: TextOptions) -> Generated:
    planned = text_plan.plan(engine.prose(), engine.configuration, options.preempt, options.seed)
    # Before the limit is looked for, which takes requests on a server.
    first = engine.generate(planned.calls[:1])
    plan, limit = request_limit.fit(planned, engine.driver.refusal)
    _, *calls, last = plan.calls
    if options.prompts:
        calls.append((text_plan.OWN, [_own(engine, text) for text in options.prompts]))
    rest = engine.generate([*calls, last])
    return dataclasses.replace(rest, calls=first.calls + rest.calls, not_run=plan.not_run, limit=limit)


def _own(engine: Engine, text: str) -> Request:
    prompt = engine.tokenizer().encode(text)
    context = engine.configuration.max_model_len
    if len(prompt) >= context:
        raise CannotExercise(f"one of workload.prompts has {len(prompt):,} tokens, and max_model_len is {context:,}")
    return Request(prompt, min(OWN_NEW_TOKENS, context - len(prompt)))
