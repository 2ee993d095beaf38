"""Sends some prompts, fills the KV cache with others until those have left it, and sends the first ones again.

The first argument of each call to `engine` names a step, under which a failure is reported. `prompts.cut(m, n)` is a
request with m prompt tokens and n new tokens. The number added to `seed` gives other prompts than other workloads get.
"""

from __future__ import annotations

from dataclasses import replace

from harness import Engine, Transcript

STEP = "prompts that come back from offloading"
"""All requests belong to one step, because a load can only be repeated together with what was stored before it."""
MAX_FILLING_TOKENS = 16384
"""Filling a larger cache would take long, and could push the first prompts out of the connector's store too."""


def run(engine: Engine, seed: int) -> Transcript:
    prompts, configuration = engine.prompts(seed + 12), engine.configuration
    block = configuration.block_size or 16
    # A connector stores only whole blocks.
    first = [prompts.cut(blocks * block + 5, 6) for blocks in (2, 4)]
    engine.generate(STEP, first)
    filler = prompts.cut(min(prompts.max_length, 1024), 1)
    room = (configuration.cache_blocks or 0) * block or MAX_FILLING_TOKENS
    # With another salt the same prompt fills other blocks, and the reference need not score it again.
    salts = range(min(room, MAX_FILLING_TOKENS) // len(filler.prompt) + 1)
    engine.generate(STEP, [replace(filler, sampling={"cache_salt": f"filler {salt}"}) for salt in salts])
    if room >= MAX_FILLING_TOKENS:
        engine.reset_prefix_cache(STEP)  # This leaves the connector's store as it is.
    engine.generate(STEP, first)
    return engine.transcript
