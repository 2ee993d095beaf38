"""Compares one night's timed cases with one another: against eager mode, across batch sizes, and for the fastest.

A night is the merged results of one round of CI runs. A case is one test: one combination of a matrix's values. Eager
mode has no CUDA graphs and no compilation. A case's `effective` settings are those that vLLM really ran with. The noise
of a timing is how far its median may be off, as a fraction of it.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from harness.devices.amounts import size
from harness.matrix.vocabulary import FAILING
from harness.report.content.setups import distinguishing_keys, setup_facts
from harness.results.reading import Setups, display_status, is_red
from harness.results.record import CaseResult, Decode, Results, Speed
from harness.results.slowdowns import Cost, is_beyond, rounded, timed

LEAST_DIFFERENCE = 0.1
"""A smaller relative difference in throughput is not reported.

Two engines with the same settings can differ by nearly this much, and the noise measured within one does not show that.
"""
_MODES = ("cudagraph_mode", "compilation_mode")
_MODE_AXES = (*_MODES, "enforce_eager")


@dataclass(frozen=True)
class TimedCase:
    """A case that was timed, because it ran the set of requests (workload) named `speed`."""

    case: CaseResult
    speed: Speed
    times_eager: float | None
    """Its decode throughput, divided by that of the case that differs only in having no graphs and no compilation."""
    remarks: list[str]
    """Warnings for the reader, such as that graphs make this case slower."""

    def figures(self) -> dict[str, str]:
        """Return each figure as text, the most important first. An unknown figure is empty."""
        speed = self.speed
        return {
            "decode": rate(speed.decode_tokens_per_s),
            "against eager": f"{self.times_eager:.2f} times" if self.times_eager else "",
            "prefill": rate(speed.prefill_tokens_per_s),
            "first token": f"{1000 * speed.first_token_s:,.1f} ms" if speed.first_token_s else "",
            "start-up": f"{speed.startup_s:,.1f} s" if speed.startup_s else "",
            "peak memory": size(speed.peak_memory_bytes) if speed.peak_memory_bytes else "",
        }


@dataclass(frozen=True)
class Fastest:
    """The fastest correct case among those of one device, model, hardware and versions."""

    where: str
    """The device, hardware, CI machine, versions and model, as text."""
    best: TimedCase
    as_fast: int
    """How many other cases are within `LEAST_DIFFERENCE` or the noise of the best."""
    among: int
    """How many cases were compared, including the best."""

    def claim(self) -> str:
        batch = self.best.speed.decode[-1].batch_size
        tied = f"; {self.as_fast:,} more about as fast" if self.as_fast else ""
        return f"{rate(self.best.speed.decode_tokens_per_s)} in a batch of {batch}, the most of {self.among:,}{tied}"


class SpeedComparison:
    """The timed cases of one night."""

    def __init__(self, results: Results) -> None:
        self._setup_of = Setups(results)
        self.timed: dict[int, TimedCase] = {}
        """By `id()` of the case, in the order of the results."""
        self._failed_models: dict[Hashable, set[str | None]] = defaultdict(set)
        """For each setting, the models with which some workload failed. None is a model that is not recorded."""
        for case in results.cases:
            if case.status in FAILING:
                self._failed_models[self._setting(case)].add(case.model)
        found = [(case, speed) for case in results.cases if (speed := timed(case))]
        without_graphs: dict[Hashable, dict[object, Speed]] = defaultdict(dict)
        for case, speed in found:
            if case.effective.get("cudagraph_mode") == "NONE":
                without_graphs[self._sibling_key(case)].setdefault(case.effective.get("compilation_mode"), speed)
        for case, speed in found:
            self.timed[id(case)] = _compared(case, speed, without_graphs[self._sibling_key(case)])

    def fastest(self) -> list[Fastest]:
        """Return the fastest case of each setup and model, among those that passed and provably ran as requested.

        The `speed` workload sends only a few requests. So a setting that failed any other workload is not correct.
        """
        groups: dict[Hashable, list[TimedCase]] = defaultdict(list)
        for each in self.timed.values():
            case = each.case
            failed_elsewhere = self._failed_models.get(self._setting(case), set()) & {case.model, None}
            if display_status(case) == "supported" and not (is_red(case) or failed_elsewhere) and each.speed.decode:
                groups[case.device, self._setup_of(case), case.model, each.speed.decode[-1].batch_size].append(each)
        all_facts = [setup_facts([self._setup_of(group[0].case)]) for group in groups.values()]
        return [_fastest(self._where(group[0], all_facts), group) for group in groups.values()]

    def _setting(self, case: CaseResult) -> Hashable:
        """Cases with the same setting differ only in their workload, whichever matrix and runner they are from."""
        setup = self._setup_of(case)
        return setup.hardware, setup.versions, frozenset(item for item in case.axes.items() if item[0] != "workload")

    def _sibling_key(self, case: CaseResult) -> Hashable:
        """Cases with the same key are siblings: they differ only in their graph mode and compile mode."""
        others = frozenset(item for item in case.axes.items() if item[0] not in _MODE_AXES)
        return case.matrix, case.model, self._setup_of(case), others

    def _where(self, each: TimedCase, all_facts: list[dict[str, str]]) -> str:
        """Name vLLM's version, and any other version that sets the case's setup apart from those in `all_facts`."""
        case, setup = each.case, self._setup_of(each.case)
        facts = setup_facts([setup])
        keys = dict.fromkeys(["vllm", *distinguishing_keys(facts, all_facts)])
        versions = (facts.get(key) for key in keys if key not in ("runner", "hardware"))
        device = case.device + (" (simulated)" if case.simulated else "")
        return " · ".join(filter(None, [device, ", ".join(each.speed.hardware), setup.runner, *versions, case.model]))


def rate(tokens_per_s: float | None) -> str:
    return f"{rounded(tokens_per_s)} tok/s" if tokens_per_s else ""


def trend_basis(speed: Speed) -> Hashable:
    """Decode throughputs of different nights can be compared if they have the same model, hardware and batch size."""
    return speed.model, tuple(speed.hardware), speed.decode[-1].batch_size if speed.decode else None


def _compared(case: CaseResult, speed: Speed, without_graphs: dict[object, Speed]) -> TimedCase:
    """Compare a case with its siblings that ran without graphs. `without_graphs` has those by their compile mode."""
    graphs, compilation = (case.effective.get(mode) for mode in _MODES)
    eager = without_graphs.get("NONE")
    remarks: list[str] = []
    if graphs not in ("NONE", None):
        remarks += _slower("graphs make this slower", speed, without_graphs.get(compilation) or eager)
    elif compilation not in ("NONE", None):
        remarks += _slower("compiling makes this slower", speed, eager)
    pairs = _pairs(speed, eager) if (graphs, compilation) != ("NONE", "NONE") else []
    times = pairs[-1][0].output_throughput / pairs[-1][1].output_throughput if pairs else None
    return TimedCase(case, speed, times, [*remarks, *_throughput_drops(speed.decode)])


def _pairs(speed: Speed, other: Speed | None) -> list[tuple[Decode, Decode]]:
    theirs = {each.batch_size: each for each in other.decode} if other else {}
    return [(each, theirs[each.batch_size]) for each in speed.decode if each.batch_size in theirs]


def _slower(remark: str, speed: Speed, other: Speed | None) -> Iterator[str]:
    if sizes := [this.batch_size for this, theirs in _pairs(speed, other) if _is_slower(this, theirs)]:
        yield f"{remark} in a batch of {', '.join(map(str, sizes))}"


def _throughput_drops(decodes: Sequence[Decode]) -> Iterator[str]:
    """Report each place where a larger batch gives fewer tokens a second than the one before."""
    for smaller, larger in itertools.pairwise(decodes):
        if _is_slower(larger, smaller):
            sizes = f"a batch of {smaller.batch_size} to {larger.batch_size}"
            modes = f", from {smaller.ran_as} to {larger.ran_as}" if smaller.ran_as != larger.ran_as else ""
            yield f"a cliff from {sizes}: {rate(smaller.output_throughput)} to {rate(larger.output_throughput)}{modes}"


def _is_slower(one: Decode, other: Decode) -> bool:
    cost, base = (Cost(1 / each.output_throughput, each.noise) for each in (one, other))
    return is_beyond(base, cost, LEAST_DIFFERENCE)


def _fastest(where: str, group: list[TimedCase]) -> Fastest:
    best, *others = sorted(group, key=lambda each: -each.speed.decode[-1].output_throughput)
    as_fast = sum(not _is_slower(each.speed.decode[-1], best.speed.decode[-1]) for each in others)
    return Fastest(where, best, as_fast, len(group))
