"""Holds one cell's speed against its speed on another night."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from harness.matrix.vocabulary import WORKING
from harness.results.record import CaseResult, Speed

MEMORY = "peak memory"


class Cost(NamedTuple):
    """More is worse."""

    value: float
    noise: float


@dataclass(frozen=True)
class Slowdown:
    figure: str
    times: float
    machine: float | None = None
    """How many times as long the calibration job took, if that accounts for it."""

    def __str__(self) -> str:
        grew = (
            f"is {self.times:.2f} times as large" if self.figure == MEMORY else f"takes {self.times:.2f} times as long"
        )
        excuse = f", on a machine that takes {self.machine:.2f} times as long" if self.machine else ""
        return f"{self.figure} {grew}{excuse}"


def timed(case: CaseResult) -> Speed | None:
    """Its figures, if the `speed` workload took them and the output was right."""
    return case.speed if case.speed and case.speed.rounds and case.status in WORKING else None


def slowdowns(old: Speed | None, new: Speed | None) -> list[Slowdown]:
    """Each figure that is worse beyond both the noise and the threshold, the worst first."""
    if not (old and new and new.threshold) or (old.model, old.hardware) != (new.model, new.hardware):
        return []
    before, machine, found = dict(costs(old)), _machine(old, new), []
    for figure, cost in costs(new):
        if figure in before and is_beyond(before[figure], cost, new.threshold):
            corrected = Cost(cost.value / machine, cost.noise)
            is_excused = figure != MEMORY and not is_beyond(before[figure], corrected, new.threshold)
            found.append(Slowdown(figure, cost.value / before[figure].value, machine if is_excused else None))
    return sorted(found, key=lambda each: (each.machine is not None, -each.times))


def of_the_engine(old: Speed | None, new: Speed | None) -> list[str]:
    """The names of the worse figures that the machine does not account for."""
    return [each.figure for each in slowdowns(old, new) if not each.machine]


def is_beyond(base: Cost, cost: Cost, threshold: float) -> bool:
    return cost.value > base.value * (1 + max(threshold, base.noise + cost.noise))


def costs(speed: Speed) -> Iterator[tuple[str, Cost]]:
    """Start-up is none of them: it is measured once, and depends on what the caches hold."""
    for decode in speed.decode:
        throughput = speed.decode_tokens_per_s if decode is speed.decode[-1] else decode.output_throughput
        if throughput:
            yield f"decode of {decode.batch_size}", Cost(1 / throughput, decode.noise)
    if speed.prefill_tokens_per_s:
        yield "prefill", Cost(1 / speed.prefill_tokens_per_s, speed.noise.get("prefill_tokens_per_s", 0))
    if speed.first_token_s:
        yield "first token", Cost(speed.first_token_s, speed.noise.get("first_token_s", 0))
    if speed.peak_memory_bytes:
        yield MEMORY, Cost(speed.peak_memory_bytes, 0)


def _machine(old: Speed, new: Speed) -> float:
    """Never below 1: a host that has become faster need not speed up its accelerator."""
    if not (old.calibration_s and new.calibration_s):
        return 1
    before, now = (Cost(each.calibration_s or 0, each.noise.get("calibration_s", 0)) for each in (old, new))
    return now.value / before.value if is_beyond(before, now, threshold=0) else 1
