"""Generates, sleeps, wakes, and generates again.

Each call to `engine` starts with the name of a step, under which a failure is reported. `prompts.short(n)` is a request
with a short prompt and n new tokens. `prompts.long()` has a prompt that needs two forward passes. The number added to
`seed` gives other prompts than other workloads get.
"""

from __future__ import annotations

from harness import Engine, Transcript

BEFORE = "before sleeping"
ASLEEP = "asleep"
WAKING = "waking"
AFTER = "after waking"


def run(engine: Engine, seed: int) -> Transcript:
    prompts = engine.prompts(seed + 6)
    # The KV cache is lost during sleep. If the prefix cache still held these prompts, their output would be wrong.
    repeated = [prompts.short(8), prompts.long()]
    engine.generate(BEFORE, repeated)
    engine.sleep(ASLEEP)
    engine.wake(WAKING)
    engine.generate(AFTER, [prompts.short(12) for _ in range(3)])
    engine.generate(AFTER, repeated)
    return engine.transcript
