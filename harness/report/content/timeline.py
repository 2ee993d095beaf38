"""Reads the nights of a report, one at a time, and keeps the little that the report shows of each.

A night is the merged results of one round of CI runs, and the last one is tonight. A case is one test of a matrix, and
a cell is one case on one runner (CI machine). The baseline is the earlier results that tonight is compared with. A tone
is the name of a status's colour.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from datetime import datetime
from typing import NamedTuple

from harness.report import marks
from harness.report.content.environments import describe_runners
from harness.report.content.speed import trend_basis
from harness.report.text import format_time
from harness.results import diff
from harness.results.cells import Cell
from harness.results.history import History
from harness.results.reading import DisplayStatus, Setup, display_status
from harness.results.record import CaseResult, Results, Speed
from harness.results.slowdowns import timed


class PastResult(NamedTuple):
    """What a report shows of one cell on one night."""

    status: DisplayStatus
    tone: str
    notes: tuple[str, ...]
    decode_tokens_per_s: float | None
    trend_basis: Hashable
    """Only throughputs with the same basis can be compared."""
    setup: Setup

    @classmethod
    def of(cls, case: CaseResult, setup: Setup) -> PastResult:
        speed = timed(case)
        throughput, basis = (speed.decode_tokens_per_s, trend_basis(speed)) if speed else (None, None)
        return cls(display_status(case), marks.tone(case), tuple(marks.caveats(case)), throughput, basis, setup)


def trend(results: Iterable[PastResult | None], tonight: Speed) -> list[float | None]:
    """Return each night's decode throughput. It is None where the model, hardware or batch size was not tonight's."""
    basis = trend_basis(tonight)
    return [result.decode_tokens_per_s if result and result.trend_basis == basis else None for result in results]


class NightCounts(NamedTuple):
    started: datetime
    tones: Counter[str]


class Timeline:
    """Tonight, compared with `baseline` or else with the nights before it. `nights` are oldest first."""

    def __init__(self, nights: Iterable[Results], baseline: Results | None) -> None:
        self.nights: list[NightCounts] = []
        self.runners_by_hardware: dict[tuple[str, ...], set[str]] = defaultdict(set)
        """The named runners of all the nights and of the baseline."""
        self._history = History()
        self._past: dict[Cell, dict[int, PastResult]] = defaultdict(dict)
        # A baseline that the user chose is completed by the nights before it.
        up_to_baseline = History()
        previous = tonight = None
        for night in nights:
            if tonight:
                self._add(tonight)
                if baseline and tonight.started < baseline.started:
                    up_to_baseline.add(tonight)
            previous, tonight = tonight, night
        assert tonight
        self.tonight = tonight
        if baseline:
            self._note_runners(up_to_baseline.add(baseline))
        compared, last = (up_to_baseline, baseline) if baseline else (self._history, previous)
        self.baseline = compared.stored(last) if last else None
        """It carries the last verdicts, so `diff` finds the same changes from it alone."""
        pairs = compared.pair(tonight) if last else []
        self.changes = diff.changes(pairs)
        self.runners = describe_runners(tonight, pairs)
        if previous is None:
            self._history = compared
        self.cells = {id(cell.latest.case): cell for cell in self._add(tonight) if cell.latest}
        """The cell of each of tonight's results, by `id()` of that result."""
        dates = {format_time(night.started).split()[0] for night in self.nights}
        self._dates_suffice = len(dates) == len(self.nights)

    def stored_tonight(self) -> Results:
        """Tonight with all that a later night needs to know of the history."""
        return self._history.stored(self.tonight)

    def absent_cells(self) -> dict[tuple[str, str | None], Cell]:
        """The cells that have no result tonight, by the case's name and the runner."""
        cells = self._history.cells()
        return {(cell.verdict.case.name, cell.setup.runner): cell for cell in cells if cell.verdict and not cell.latest}

    def past(self, cell: Cell | None) -> list[PastResult | None]:
        """The cell's result on each night before tonight, oldest first."""
        results = self._past.get(cell, {}) if cell else {}
        return [results.get(number) for number in range(len(self.nights) - 1)]

    def name(self, night: datetime) -> str:
        """The date of a night, with the time too if two nights of the report share a date."""
        return format_time(night).split()[0] if self._dates_suffice else format_time(night)

    def _note_runners(self, cells: Iterable[Cell]) -> None:
        for cell in cells:
            if cell.setup.runner:
                self.runners_by_hardware[cell.setup.hardware].add(cell.setup.runner)

    def _add(self, night: Results) -> list[Cell]:
        cells = self._history.add(night)
        self._note_runners(cells)
        tones: Counter[str] = Counter()
        for cell in cells:
            assert cell.latest
            result = self._past[cell][len(self.nights)] = PastResult.of(cell.latest.case, cell.latest.setup)
            tones[result.tone] += 1
        self.nights.append(NightCounts(night.started, tones))
        return cells
