"""The `lora` workload: two adapters and the base model, side by side."""

from __future__ import annotations

import dataclasses

from ..protocol.requests import Adapter, Request
from .engine import Engine, Generated

TOGETHER = "two adapters and the base model"
ALONE = "one adapter alone"
CACHED = "the same prompt under another adapter"
MIXED = "adapters beside a prefill"
AFTERWARDS = "the base model afterwards"


def run(engine: Engine, seed: int) -> Generated:
    prompts = engine.prompts(seed + 3)
    first, second = (Adapter(engine.model_config.model, 2 * seed + number) for number in range(2))
    # Longer than a block, so that a prefix cache which forgot the adapter would hand its block to the next.
    shared = prompts.cut((engine.configuration.block_size or 16) + 4, 8)
    same = prompts.cut(7, 16)
    calls = [
        (TOGETHER, [_under(first, same), same, _under(second, same)]),
        (ALONE, [_under(second, shared)]),
        (CACHED, [shared, _under(first, shared)]),
        (MIXED, [_under(second, prompts.short(12)), prompts.short(12), _under(first, prompts.long())]),
        (AFTERWARDS, [prompts.short(8)]),
    ]
    generated = engine.generate(calls)
    if engine.configuration.scalars.get("max_loras") == 1:
        return dataclasses.replace(generated, not_run={TOGETHER: "max_loras is 1, so the adapters took turns"})
    return generated


def _under(adapter: Adapter, request: Request) -> Request:
    return dataclasses.replace(request, adapter=adapter)
