"""Sends the same prompts under two adapters and under none.

An `Adapter` is a LoRA adapter with random weights from a seed. The first argument of `engine.generate` names a step,
under which a failure is reported. `prompts.cut(m, n)` is a request with m prompt tokens and n new tokens.
`prompts.short(n)` is a request with a short prompt and n new tokens. `prompts.long()` has a prompt that needs two
forward passes. The number added to `seed` gives other prompts than other workloads get.
"""

from __future__ import annotations

from dataclasses import replace

from harness import Adapter, Engine, Transcript

TOGETHER = "two adapters and the base model"
ALONE = "one adapter alone"
CACHED = "the same prompt under another adapter"
MIXED = "adapters beside a prefill"
AFTERWARDS = "the base model afterwards"


def run(engine: Engine, seed: int) -> Transcript:
    prompts = engine.prompts(seed + 3)
    first, second = (Adapter(engine.model.folder, 2 * seed + number) for number in range(2))
    # This prompt is longer than a KV cache block. A prefix cache that ignored the adapter would reuse it wrongly.
    cached = prompts.cut((engine.configuration.block_size or 16) + 4, 8)
    same = prompts.cut(7, 16)
    engine.generate(TOGETHER, [replace(same, adapter=first), same, replace(same, adapter=second)])
    engine.generate(ALONE, [replace(cached, adapter=second)])
    engine.generate(CACHED, [cached, replace(cached, adapter=first)])
    decoding = [replace(prompts.short(12), adapter=second), prompts.short(12)]
    engine.generate(MIXED, [*decoding, replace(prompts.long(), adapter=first)])
    engine.generate(AFTERWARDS, [prompts.short(8)])
    return engine.transcript
