"""Sends prompts that end on both sides of a block's end through a prefill and a decode engine, and aborts some.

The first argument of each call to `engine` names a step, under which a failure is reported. `prompts.cut(m, n)` is a
request with m prompt tokens and n new tokens. The number added to `seed` gives other prompts than other workloads get.
"""

from __future__ import annotations

from dataclasses import replace

from harness import Engine, Transcript

ALONE = "each engine alone"
BLOCK_ENDS = "transfers around a block's end"
FINISHED = "after the last request"
ABORTS = "aborts during a transfer"
ABORTED = "after an abort"
USAGE = "prefill_cache_usage"
"""The key in `evidence` for the share of the prefill engine's cache that stayed in use after each of two steps."""


def run(engine: Engine, seed: int) -> Transcript:
    prompts, block = engine.prompts(seed + 11), engine.configuration.block_size or 16
    # In a pair, one engine never decodes and the other never prefills. Their graph modes show only if each does both.
    engine.generate(ALONE, [replace(prompts.short(8), role="prefill"), replace(prompts.short(8), role="decode")])
    # A last block that is nearly full holds so much of its prompt that its loss changes the output clearly.
    lengths = (block - 1, block, block + 1, 2 * block - 1, 3 * block + 7)
    engine.generate(BLOCK_ENDS, [prompts.cut(length, 6) for length in lengths])
    usage = {FINISHED: engine.prefill_cache_usage(FINISHED)}
    # The decode engine aborts the first before it has asked for the cache, and the others later and later.
    aborted = [replace(prompts.cut(2 * block + 3, 40), abort_after=steps) for steps in (0, 2, 4, 8)]
    for request in aborted:
        engine.play(ABORTS, [request])
    engine.generate(ABORTED, [prompts.cut(block + 5, 6)])
    usage[ABORTED] = engine.prefill_cache_usage(ABORTED)
    engine.transcript.evidence[USAGE] = usage
    return engine.transcript
