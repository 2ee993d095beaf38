"""Sends the requests that `plan.py` has planned.

Each batch has the name of its step, under which a failure is reported. `options["prompts"]` has the user's prompts,
which are sent just before the last batch. `CannotExercise` means that the test could not be carried out.
"""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

from harness import CannotExercise, Engine, Request, Transcript

from .plan import ADMISSION, USER_PROMPTS, make_plan
from .request_limit import fit_to_platform

USER_NEW_TOKENS = 16


def run(engine: Engine, options: dict[str, Any]) -> Transcript:
    plan = make_plan(engine.prompts(options["seed"]), engine.configuration, options["preempt"])
    # The first batch must be the engine's first work, so it precedes `fit_to_platform`, which may send requests.
    engine.generate(*plan.batches[0])
    plan, limit = fit_to_platform(plan, functools.partial(engine.refusal, ADMISSION))
    _, *batches, last = plan.batches
    if options["prompts"]:
        batches.append((USER_PROMPTS, [_user_request(engine, text) for text in options["prompts"]]))
    for step, requests in (*batches, last):
        engine.generate(step, requests)
    engine.transcript.steps_not_run.update(plan.steps_not_run)
    if limit:
        engine.transcript.evidence["request_limit"] = dataclasses.asdict(limit)
    return engine.transcript


def _user_request(engine: Engine, text: str) -> Request:
    prompt = engine.tokenizer().encode(text)
    context = engine.configuration.max_model_len
    if len(prompt) >= context:
        raise CannotExercise(f"one of workload.prompts has {len(prompt):,} tokens, and max_model_len is {context:,}")
    return Request(prompt, min(USER_NEW_TOKENS, context - len(prompt)))
