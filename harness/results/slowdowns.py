"""Compares a case's measured speed with its speed in a baseline.

A case is one test of a matrix. The baseline is an earlier result of it. The threshold is the fraction by which a
measurement may be worse. The calibration job is a fixed task that is timed on the host, to show whether the machine
itself has become slower.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from harness.matrix.vocabulary import WORKING
from harness.results.record import CaseResult, Speed

MEMORY = "peak memory"
FIRST_TOKEN = "first token"


class Cost(NamedTuple):
    """A measurement in a form in which a larger value is worse: a time, or an amount of memory."""

    value: float
    noise: float
    """How far the value may be off, as a fraction of it."""


@dataclass(frozen=True)
class Slowdown:
    """One measurement that has become worse."""

    figure: str
    """What was measured, such as `prefill`."""
    before: float
    after: float
    """The old and the new cost: in bytes, in seconds, or in seconds for each token."""
    host_factor: float | None = None
    """If a slower host explains the slowdown: how many times as long the host's calibration job took."""

    @property
    def times(self) -> float:
        return self.after / self.before

    def __str__(self) -> str:
        host = f", on a machine that takes {self.host_factor:.2f} times as long" if self.host_factor else ""
        if self.figure == MEMORY:
            sizes = f"{rounded(self.before / 2**20)} → {rounded(self.after / 2**20)} MiB"
            return f"{MEMORY} is {self.times:.2f} times as large ({sizes})"
        if self.figure == FIRST_TOKEN:
            figures = f"{rounded(1000 * self.before)} → {rounded(1000 * self.after)} ms"
        else:
            figures = f"{rounded(1 / self.before)} → {rounded(1 / self.after)} tok/s"
        return f"{self.figure} takes {self.times:.2f} times as long ({figures}){host}"


def rounded(figure: float) -> str:
    """A figure as reports show it, with one decimal if it is below 100."""
    return f"{figure:,.{0 if round(figure, 1) >= 100 else 1}f}"


def timed(case: CaseResult) -> Speed | None:
    """The case's speed, if the case ran the `speed` benchmark and its output was right."""
    return case.speed if case.speed and case.speed.rounds and case.status in WORKING else None


def slowdowns(old: Speed | None, new: Speed | None) -> list[Slowdown]:
    """Each measurement that is worse by more than both the noise and the threshold, the worst first.

    Those that a slower host explains come last. Speeds of different models or hardware are not compared.
    """
    if not (old and new and new.threshold) or (old.model, old.hardware) != (new.model, new.hardware):
        return []
    before, host_factor, found = dict(costs(old)), _host_slowdown(old, new), []
    for figure, cost in costs(new):
        if figure in before and is_beyond(before[figure], cost, new.threshold):
            corrected = Cost(cost.value / host_factor, cost.noise)
            host_explains_it = figure != MEMORY and not is_beyond(before[figure], corrected, new.threshold)
            found.append(Slowdown(figure, before[figure].value, cost.value, host_factor if host_explains_it else None))
    return sorted(found, key=lambda each: (each.host_factor is not None, -each.times))


def figures_slowed_by_engine(old: Speed | None, new: Speed | None) -> list[str]:
    """The names of the measurements that are worse, except those that a slower host explains."""
    return [each.figure for each in slowdowns(old, new) if not each.host_factor]


def is_beyond(base: Cost, cost: Cost, threshold: float) -> bool:
    """Whether `cost` exceeds `base` by more than the fraction `threshold`, and by more than the noise of both."""
    return cost.value > base.value * (1 + max(threshold, base.noise + cost.noise))


def costs(speed: Speed) -> Iterator[tuple[str, Cost]]:
    """Each measurement that is compared between runs, with its name.

    Start-up time is left out, because it is measured only once and depends on what the caches hold.
    """
    for decode in speed.decode:  # There is one for each batch size, and `decode_tokens_per_s` is that of the largest.
        throughput = speed.decode_tokens_per_s if decode is speed.decode[-1] else decode.output_throughput
        if throughput:
            yield f"decode of {decode.batch_size}", Cost(1 / throughput, decode.noise)
    if speed.prefill_tokens_per_s:
        yield "prefill", Cost(1 / speed.prefill_tokens_per_s, speed.noise.get("prefill_tokens_per_s", 0))
    if speed.first_token_s:
        yield FIRST_TOKEN, Cost(speed.first_token_s, speed.noise.get("first_token_s", 0))
    if speed.peak_memory_bytes:
        yield MEMORY, Cost(speed.peak_memory_bytes, 0)


def _host_slowdown(old: Speed, new: Speed) -> float:
    """How many times slower the host has become, by its calibration job.

    The value is never below 1, because a faster host need not make its accelerator faster.
    """
    if not (old.calibration_s and new.calibration_s):
        return 1
    before, now = (Cost(each.calibration_s or 0, each.noise.get("calibration_s", 0)) for each in (old, new))
    return now.value / before.value if is_beyond(before, now, threshold=0) else 1
