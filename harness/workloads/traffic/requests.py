"""Drives the engine into each state that its configuration allows, and tries again until the workers have seen it.

A state is a situation that production brings about, such as a full batch or a preempted request. Each is sought with a
trace: requests that arrive, overlap, finish and are aborted between engine steps. A state that is not met goes into
`steps_not_run`, and makes the test unverified.
"""

from __future__ import annotations

import functools
import time
from collections.abc import Callable
from typing import Any

from harness import Engine, Transcript

from . import aborts, cache, kinds, shapes, soak
from .sender import Sender, TooSlow

ATTEMPTS = 3
ALL_STATES = "states of traffic"

Attempt = Callable[[int], dict[str, str]]
"""Makes the attempt of this number at some states, and returns those that were not met, with the reason."""


def run(engine: Engine, options: dict[str, Any]) -> Transcript:
    started = time.time()
    sender = Sender(engine, options["seed"], options["is_short"], options["seconds"])
    mix = kinds.Kinds(sender, options["with_grammar"], options["adapter_seeds"])
    blocks = cache.CacheStates(sender, options["copies"])
    # The order matters. The first steps find the platform's limits, and only requests that finish count for a size.
    plan: list[tuple[str, Attempt, int]] = [
        (kinds.ALONE, mix.send_each_alone, 1),
        (shapes.CONTEXT, functools.partial(shapes.reach_context, sender), 1),
        (shapes.LENGTHS, functools.partial(shapes.reach_lengths, sender), 1),
        (shapes.FULL_BATCH, functools.partial(shapes.reach_batch_sizes, sender, copies=options["copies"]), ATTEMPTS),
        (shapes.FULL_STEP, functools.partial(shapes.reach_full_step, sender), ATTEMPTS),
        (kinds.SIDE_BY_SIDE, mix.send_side_by_side, ATTEMPTS),
        (cache.SHARED_PREFIX, blocks.share_a_prefix, ATTEMPTS),
        (cache.LAST_BLOCKS, blocks.use_the_last_blocks, ATTEMPTS),
        (cache.EVICTION, blocks.evict, ATTEMPTS),
        (cache.PREEMPTION, blocks.preempt, ATTEMPTS),
        (aborts.EARLY_ABORTS, functools.partial(aborts.abort_early, sender), ATTEMPTS),
        (aborts.DECODE_ABORT, functools.partial(aborts.abort_in_decode, sender), ATTEMPTS),
        (kinds.RANDOM, mix.send_random_mix, 1),
    ]
    not_met: dict[str, str] = {}
    for name, attempt, attempts in plan:
        not_met |= _until_met(name, attempt, attempts if sender.sees_steps else 1)
    if not any(step.requests_seen for step in sender.steps):
        not_met = {ALL_STATES: "the workers' engine steps cannot be read, so it is unknown which states were met"}
    engine.transcript.steps_not_run.update(not_met)
    if (earlier := options["readings"]) is not None:
        engine.transcript.evidence[soak.READINGS] = soak.finish_round(sender, earlier, started)
    return engine.transcript


def _until_met(name: str, attempt: Attempt, attempts: int) -> dict[str, str]:
    missed: dict[str, str] = {}
    try:
        for number in range(attempts):
            if not (missed := attempt(number)):
                break
    except TooSlow:
        return missed or {name: "this engine would need too long for it; raise timeouts.generate"}
    return missed
