"""Collects everything that a report says about one or more nights, for the output formats to write.

A night is the merged results of one round of CI runs. The baseline is the earlier results that the last night is
compared with. A case is one test: one combination of a matrix's values. A setup is the runner (CI machine), hardware
and software versions that a case ran on. A grid is the table of one matrix's cases, and the verdict is the report's
headline.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from harness.report import links, marks
from harness.report.content import causes, setups
from harness.report.content.failure_history import FailureStart, failure_start
from harness.report.content.grid import Grid, layout
from harness.report.content.speed import SpeedComparison, TimedCase
from harness.report.content.timeline import PastResult, Timeline
from harness.report.content.verdict import failures_by_device, verdict
from harness.results.diff import Change, Kind
from harness.results.merge import adopt_environment
from harness.results.onsets import fails
from harness.results.reading import DisplayStatus, Setup, Setups, was_cut_off
from harness.results.record import CaseResult, MatrixInfo, Results

REGRESSIONS = "Regressions"
TITLES: dict[Kind, str] = {
    "broke": REGRESSIONS,
    "slower": "Slower, measured once",
    "new_failure": "New failures",
    "new_cause": "New causes",
    "fixed": "Fixed",
    "new_fallback": "New fallbacks",
    "no_longer_ran": "No longer ran",
    "declared": "Now expected",
    "slow_machine": "Slower on a slower machine",
    "other": "Other changes",
    "new": "New results",
    "left_out": "Left out on purpose",
}
"""The heading for each kind of change since the baseline."""


@dataclass(slots=True)
class Entry:
    """One case's result, with all that the report shows about it."""

    case: CaseResult
    setup_name: str
    """Tells its column from the device's others. Empty if the device ran on only one setup."""
    setup: Setup
    place: links.Place
    """The part of its link that says where it ran."""
    change: Change | None = None
    history: list[PastResult | None] = field(default_factory=list)
    """The case's result on each night, oldest first and ending with this one. Empty in a report of one night."""
    failure_start: FailureStart | None = None
    """Set for a failure, if there are several nights."""
    group: causes.FailureGroup | None = None
    """For a failure, the cases that failed with the same cause."""
    ran_elsewhere: bool = False
    """True if the same case was also tried on another setup that night."""
    hidden_skips: list[CaseResult] = field(default_factory=list)
    """The same case, skipped on machines without its device."""

    @property
    def runner(self) -> str | None:
        return self.setup.runner

    @property
    def anchor(self) -> str:
        return links.as_html_id(self.case.name) + self.place.suffix

    @property
    def missing(self) -> bool:
        """Whether this is a placeholder for a case that only earlier nights have."""
        return self.change is not None and self.change.new is None

    @property
    def notes(self) -> list[str]:
        """The caveats to show beside the status, such as `flaky`."""
        return ["missing"] if self.missing else marks.caveats(self.case)

    def nights_seen(self) -> int:
        """Return on how many nights this case had a result on this setup. The baseline counts as one night."""
        is_new = self.change is not None and self.change.old is None
        return sum(map(bool, self.history)) or (1 if is_new else 2)


@dataclass(frozen=True)
class MatrixTable:
    """One matrix's grid and totals."""

    name: str
    info: MatrixInfo | None
    grid: Grid
    counts: dict[DisplayStatus, int]


class Report:
    """The report on the last of `nights`, compared with `baseline` or else with the nights before.

    `nights` are oldest first. They are read once and not kept, so an iterator saves memory.
    """

    def __init__(self, nights: Iterable[Results], baseline: Results | None = None) -> None:
        self.timeline = timeline = Timeline(nights, baseline)
        self.nights, self.tonight, self.baseline = timeline.nights, timeline.tonight, timeline.baseline
        self.changes, self.runners = timeline.changes, timeline.runners
        self.verdict = verdict(self.tonight, self.changes)
        self.failures_by_device = failures_by_device(self.tonight, self.changes)
        self.groups = causes.group(self.tonight.cases, Setups(self.tonight))
        self.counts = marks.count_statuses(self.tonight.cases)
        self.entries: dict[int, Entry] = {}
        """Keyed by `id()` of the result. A missing case is also found by its result in the baseline."""
        self._add_entries()
        self._add_history()
        self.tables = self._tables()
        self.speeds = SpeedComparison(self.tonight)
        self.speed_grids = self._speed_grids()

    def entry(self, case: CaseResult) -> Entry | None:
        return self.entries.get(id(case))

    def timed(self, case: CaseResult) -> TimedCase:
        return self.speeds.timed[id(case)]

    def sections(self) -> dict[str, list[Change]]:
        return sections(self.changes)

    def cut_off(self) -> list[Entry]:
        """Return the cases that were running when the time budget or the run ended."""
        return list(filter(None, map(self.entry, filter(was_cut_off, self.tonight.cases))))

    @property
    def cut_off_title(self) -> str:
        """Until a run ends, a case that is running is stored as it would stand if the run were killed."""
        return "Cut off" if self.tonight.finished else "Cut off, or still running"

    def failure_starts(self, group: causes.FailureGroup) -> list[tuple[FailureStart, list[Entry]]]:
        """Return each time at which some of a group's cases began to fail, with those cases, the most common first."""
        found: dict[FailureStart, list[Entry]] = defaultdict(list)
        for entry in filter(None, map(self.entry, group.cases)):
            if entry.failure_start:
                found[entry.failure_start].append(entry)
        return sorted(found.items(), key=lambda item: -len(item[1]))

    def night_names(self) -> list[str]:
        """Return the date of each night, with the time too if two nights share a date."""
        return [self.timeline.name(night.started) for night in self.nights]

    def _add_entries(self) -> None:
        shown = self.tonight.model_copy(update={"environments": list(self.tonight.environments)})
        placeholders = {change: self._placeholder(change, shown) for change in self.changes if _is_missing(change)}
        setup_of = Setups(shown)
        self.setups = setups.split([*self.tonight.cases, *placeholders.values()], setup_of)
        by_name: dict[str, list[tuple[CaseResult, str]]] = defaultdict(list)
        for column in self.setups.shown:
            for case in column.cases:
                by_name[case.name].append((case, column.name))
        places = functools.cache(links.places)
        for results in by_name.values():
            ran_on = tuple(setup_of(case) for case, _ in results)
            tried = sum(causes.was_tried(case) for case, _ in results)
            for (case, setup_name), setup, place in zip(results, ran_on, places(ran_on), strict=True):
                elsewhere = tried > causes.was_tried(case)
                self.entries[id(case)] = Entry(case, setup_name, setup, place, ran_elsewhere=elsewhere)
        for case in self.setups.hidden_skips:
            first, _ = by_name[case.name][0]
            self.entries[id(first)].hidden_skips.append(case)
        for group in self.groups:
            for entry in filter(None, map(self.entry, group.cases)):
                entry.group = group
        for change in self.changes:
            if changed := self.entry(placeholders.get(change, change.case)):
                changed.change = change
                self.entries[id(change.case)] = changed

    def _placeholder(self, change: Change, shown: Results) -> CaseResult:
        """Make a `not_run` result for a missing case. It goes in its runner's column, if that runner reported."""
        old, before = change.case, change.old_environment
        # `home` is the id of the environment (a machine's hardware and software) that the placeholder is shown under.
        homes = [one.id for one in self.tonight.environments if one.runner == change.runner]
        home = homes[0] if homes else adopt_environment(before, shown.environments) if before else None
        gone = change.runner in self.tonight.missing_runners
        reason = f"The runner {change.runner} never reported." if gone else "Only earlier results have this case."
        return CaseResult(
            matrix=old.matrix, id=old.id, axes=old.axes, status="not_run", reason=reason, environment=home
        )

    def _add_history(self) -> None:
        if len(self.nights) < 2:
            return
        absent = self.timeline.absent_cells()
        for entry in self.entries.values():
            cell = absent.get((entry.case.name, entry.runner)) if entry.missing else self.timeline.cells[id(entry.case)]
            entry.history = [*self.timeline.past(cell), PastResult.of(entry.case, entry.setup)]
            if cell and fails(entry.case):
                entry.failure_start = failure_start(entry.case, cell.onsets, self.timeline.name)

    def _tables(self) -> list[MatrixTable]:
        infos = (self.baseline.matrices if self.baseline else {}) | self.tonight.matrices
        matrices: dict[str, list[CaseResult]] = {name: [] for name in self.tonight.matrices}
        for column in self.setups.shown:
            for case in column.cases:
                matrices.setdefault(case.matrix, []).append(case)
        return [
            MatrixTable(
                name, infos.get(name), layout(cases, infos.get(name), self._setup_name), marks.count_statuses(cases)
            )
            for name, cases in matrices.items()
            if cases
        ]

    def _speed_grids(self) -> dict[str, Grid]:
        matrices: dict[str, list[CaseResult]] = defaultdict(list)
        for each in self.speeds.timed.values():
            matrices[each.case.matrix].append(each.case)
        return {
            name: layout(cases, self.tonight.matrices.get(name), self._setup_name) for name, cases in matrices.items()
        }

    def _setup_name(self, case: CaseResult) -> str:
        return self.entries[id(case)].setup_name


def sections(changes: Sequence[Change]) -> dict[str, list[Change]]:
    """Sort changes under their headings, keeping their order."""
    found: dict[str, list[Change]] = {}
    for change in changes:
        found.setdefault(REGRESSIONS if change.regression else TITLES[change.kind], []).append(change)
    return found


def _is_missing(change: Change) -> bool:
    return change.new is None and change.kind == "no_longer_ran"
