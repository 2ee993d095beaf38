"""Everything that a report says about some nights, before any format."""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone

from harness.matrix.vocabulary import STATUSES, Status
from harness.report import causes, lanes, links, marks
from harness.report.environments import machines
from harness.report.grid import Grid, layout
from harness.report.onset import Onset, Onsets
from harness.report.speed import Speeds, Timed
from harness.report.verdict import verdict
from harness.results.diff import Change, Kind, compare, pair
from harness.results.merge import adopt_environment
from harness.results.reading import Setup, Setups, was_cut_off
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


@dataclass(slots=True)
class Entry:
    """A result in a grid."""

    case: CaseResult
    lane: str
    setup: Setup
    place: links.Place
    change: Change | None = None
    history: list[CaseResult | None] = field(default_factory=list)
    """Its result in each night, this one included. Empty if there is only this one."""
    onset: Onset | None = None
    """Set for a failure, if there are several nights."""
    group: causes.Group | None = None
    ran_elsewhere: bool = False
    """Another of the night's results is of the same case, and was not skipped or left unrun."""
    folded: list[CaseResult] = field(default_factory=list)
    """The same case, skipped on machines without its device."""

    @property
    def runner(self) -> str | None:
        return self.setup.runner

    @property
    def anchor(self) -> str:
        return links.word(self.case.name) + self.place.suffix

    @property
    def missing(self) -> bool:
        """Whether this stands in for a case that only the baseline has."""
        return self.change is not None and self.change.new is None

    @property
    def notes(self) -> list[str]:
        return ["missing"] if self.missing else marks.notes(self.case)

    def nights_seen(self) -> int:
        """For how many nights the report knows of this result, be it only from the baseline."""
        is_new = self.change is not None and self.change.old is None
        return sum(map(bool, self.history)) or (1 if is_new else 2)


@dataclass(frozen=True)
class Table:
    name: str
    info: MatrixInfo | None
    grid: Grid
    counts: dict[Status, int]


class Digest:
    """The last of `nights`, against `baseline` or else the night before."""

    def __init__(self, nights: Sequence[Results], baseline: Results | None = None) -> None:
        self.nights = nights
        self.tonight = nights[-1]
        self.baseline = baseline or (nights[-2] if len(nights) > 1 else None)
        self.changes = compare(self.baseline, self.tonight) if self.baseline else []
        self.verdict = verdict(self.tonight, self.changes)
        self.machines = machines(self.tonight, self.baseline)
        self.groups = causes.group(self.tonight.cases, Setups(self.tonight))
        self.counts = count_statuses(self.tonight.cases)
        self.entries: dict[int, Entry] = {}
        """By `id()` of the case. One that is missing is also under that of its result in the baseline."""
        self._enter()
        self._trace()
        self.tables = self._tables()
        self.speeds = Speeds(self.tonight)
        self.speed_grids = self._speed_grids()

    def entry(self, case: CaseResult) -> Entry | None:
        return self.entries.get(id(case))

    def timed(self, case: CaseResult) -> Timed:
        return self.speeds.timed[id(case)]

    def sections(self) -> dict[str, list[Change]]:
        return sections(self.changes)

    def cut_off(self) -> list[Entry]:
        return list(filter(None, map(self.entry, filter(was_cut_off, self.tonight.cases))))

    @property
    def cut_off_title(self) -> str:
        """Until a run ends, a case that is running is stored as it would stand if the run were killed."""
        return "Cut off" if self.tonight.finished else "Cut off, or still running"

    def onsets(self, group: causes.Group) -> list[tuple[Onset, list[Entry]]]:
        """When a group's failures began, each with its cases, the most common first."""
        found: dict[Onset, list[Entry]] = defaultdict(list)
        for entry in filter(None, map(self.entry, group.cases)):
            if entry.onset:
                found[entry.onset].append(entry)
        return sorted(found.items(), key=lambda item: -len(item[1]))

    def night_names(self) -> list[str]:
        """Dates, with the time if two nights share a date."""
        names = [moment(night.started) for night in self.nights]
        dates = [name.split()[0] for name in names]
        return dates if len(set(dates)) == len(dates) else names

    def _enter(self) -> None:
        shown = self.tonight.model_copy(update={"environments": list(self.tonight.environments)})
        stand_ins = {change: self._stand_in(change, shown) for change in self.changes if _is_missing(change)}
        setup_of = Setups(shown)
        self.lanes = lanes.split([*self.tonight.cases, *stand_ins.values()], setup_of)
        by_name: dict[str, list[tuple[CaseResult, str]]] = defaultdict(list)
        for lane in self.lanes.shown:
            for case in lane.cases:
                by_name[case.name].append((case, lane.name))
        places = functools.cache(links.places)
        for results in by_name.values():
            setups = tuple(setup_of(case) for case, _ in results)
            tried = sum(causes.was_tried(case) for case, _ in results)
            for (case, lane_name), setup, place in zip(results, setups, places(setups), strict=True):
                elsewhere = tried > causes.was_tried(case)
                self.entries[id(case)] = Entry(case, lane_name, setup, place, ran_elsewhere=elsewhere)
        for case in self.lanes.folded:
            first, _ = by_name[case.name][0]
            self.entries[id(first)].folded.append(case)
        for group in self.groups:
            for entry in filter(None, map(self.entry, group.cases)):
                entry.group = group
        for change in self.changes:
            if changed := self.entry(stand_ins.get(change, change.case)):
                changed.change = change
                self.entries[id(change.case)] = changed

    def _stand_in(self, change: Change, shown: Results) -> CaseResult:
        """A `not_run` result for a missing case, in its runner's column of tonight if there is one."""
        assert self.baseline
        old = change.case
        before = next((one for one in self.baseline.environments if one.id == old.environment), None)
        homes = [one.id for one in self.tonight.environments if one.runner == change.runner]
        home = homes[0] if homes else adopt_environment(before, shown.environments) if before else None
        gone = change.runner in self.tonight.missing_runners
        reason = f"The runner {change.runner} never reported." if gone else "Only the baseline has this case."
        return CaseResult(
            matrix=old.matrix, id=old.id, axes=old.axes, status="not_run", reason=reason, environment=home
        )

    def _trace(self) -> None:
        if len(self.nights) < 2:
            return
        for entry in self.entries.values():
            entry.history = [*[None] * (len(self.nights) - 1), entry.case]
        missing = {(entry.case.name, entry.runner): entry for entry in self.entries.values() if entry.missing}
        for number, night in enumerate(self.nights[:-1]):
            setup_of = Setups(night)
            for old, new in pair(night, self.tonight):
                if old and (traced := self.entry(new) if new else missing.get((old.name, setup_of(old).runner))):
                    traced.history[number] = old
        onset_of = Onsets(self.nights, self.night_names())
        for entry in self.entries.values():
            entry.onset = onset_of(entry.history)

    def _tables(self) -> list[Table]:
        infos = (self.baseline.matrices if self.baseline else {}) | self.tonight.matrices
        matrices: dict[str, list[CaseResult]] = {name: [] for name in self.tonight.matrices}
        for lane in self.lanes.shown:
            for case in lane.cases:
                matrices.setdefault(case.matrix, []).append(case)
        return [
            Table(name, infos.get(name), layout(cases, infos.get(name), self._lane), count_statuses(cases))
            for name, cases in matrices.items()
            if cases
        ]

    def _speed_grids(self) -> dict[str, Grid]:
        matrices: dict[str, list[CaseResult]] = defaultdict(list)
        for each in self.speeds.timed.values():
            matrices[each.case.matrix].append(each.case)
        return {name: layout(cases, self.tonight.matrices.get(name), self._lane) for name, cases in matrices.items()}

    def _lane(self, case: CaseResult) -> str:
        return self.entries[id(case)].lane


def sections(changes: Sequence[Change]) -> dict[str, list[Change]]:
    """Changes under their headings, regressions first."""
    found: dict[str, list[Change]] = {}
    for change in changes:
        found.setdefault(REGRESSIONS if change.regression else TITLES[change.kind], []).append(change)
    return found


def count_statuses(cases: Sequence[CaseResult]) -> dict[Status, int]:
    counts = Counter(case.status for case in cases)
    return {status: counts[status] for status in STATUSES if counts[status]}


def moment(time: datetime) -> str:
    return f"{time.astimezone(timezone.utc):%Y-%m-%d %H:%M} UTC"


def _is_missing(change: Change) -> bool:
    return change.new is None and change.kind == "no_longer_ran"
