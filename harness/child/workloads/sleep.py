"""The `sleep` workload: the engine gives up its device memory, and takes it back."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass

from ..protocol.actions import Sleep, Wake
from ..protocol.requests import Request
from .engine import Engine, Generated

BEFORE = "before sleeping"
ASLEEP = "asleep"
WAKING = "waking"
AFTER = "after waking"
_SETTLING_SECONDS = 0.5
"""A driver's figures may lag."""


@dataclass(frozen=True)
class Slept:
    generated: Generated
    awake_bytes: int | None
    asleep_bytes: int | None


def run(engine: Engine, seed: int) -> Slept:
    prompts = engine.prompts(seed + 6)
    # Sent twice: the cache is lost in sleep, and a prefix that is still listed would be read from it.
    seen = [prompts.short(8), prompts.long()]
    readings = []

    def calls() -> Iterator[tuple[str, list[Request]]]:
        yield BEFORE, seen
        readings.append(engine.memory_in_use())
        engine.perform(Sleep(ASLEEP))
        time.sleep(_SETTLING_SECONDS)
        readings.append(engine.memory_in_use())
        engine.perform(Wake(WAKING))
        yield AFTER, [prompts.short(12) for _ in range(3)]
        yield AFTER, seen

    return Slept(engine.generate(calls()), *readings)
