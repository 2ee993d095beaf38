"""The history of a fleet: each case on each runner, with its last verdict and since when it has failed.

Every comparison reads this one model, so the page, `diff`, the Markdown and the exit codes agree.

A case is one test of a matrix, and a runner is one CI machine. A cell is one case on one runner. A night is a group of
runs that are reported together, and its parts are those runs. A result is a verdict if the case was really tested, so
that its status is not `skipped`, `blocked` or `not_run`. A cell's setup is its runner, hardware and versions, and its
onsets are the dates on which its failures began. A cell is lost if a night that should have tested it did not.

A `History` takes one night at a time and keeps none, so its size does not grow with their number. `History.stored`
writes all that it knows into the latest night. That one file then stands for the whole history.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from harness.results import onsets
from harness.results.cells import Cell, Result, carried_by
from harness.results.pairing import Pair, matching_cells, pair
from harness.results.reading import PREVIOUS_DAY, has_verdict, last_start, parts_of
from harness.results.record import CaseResult, EarlierVerdicts, Results, Speed
from harness.results.slowdowns import timed

KEPT_FOR = timedelta(days=365)
"""A cell that has had no verdict for this long is forgotten."""
MAX_LOST_CELLS = 10
"""A case keeps this many lost cells. Some fleets give their runners new names each night."""
BULKY_FIELDS = {"log", "log_tail", "reproducer", "arguments", "settings", "attempts", "evidence", "memory", "rerun"}
"""The fields of a result that are large, and that no comparison needs."""
_WITHOUT_DETAILS = {name: CaseResult.model_fields[name].default for name in (*BULKY_FIELDS, "files", "facts")}


class History:
    """Starts with `nights`, which must be oldest first."""

    def __init__(self, nights: Iterable[Results] = ()) -> None:
        self._cells: dict[str, list[Cell]] = {}
        """By the case's name."""
        self._last_night: datetime | None = None
        for night in nights:
            self.add(night)

    @classmethod
    def of_runs(cls, runs: Iterable[Results]) -> History:
        """The history of runs and nights that come in any order, and that may repeat or contain one another."""
        history = cls()
        for run in sorted(runs, key=last_start):
            history.add(run, only_newer=True)
        return history

    def cells(self) -> Iterator[Cell]:
        return (cell for cells in self._cells.values() for cell in cells)

    def pair(self, night: Results) -> list[Pair]:
        """Match the results of a next night with the cells, and change nothing."""
        is_same_day = self._last_night is not None and night.started - self._last_night < PREVIOUS_DAY
        return list(pair(self._cells, night, is_same_day))

    def add(self, night: Results, only_newer: bool = False) -> list[Cell]:
        """Go on by one night, and return the cells that have a result in it.

        With `only_newer`, a verdict is ignored if its cell has a later one.
        """
        ran = []
        for each in self.pair(night):
            cell, result = each.cell, each.result
            if result:
                cell = cell or self._new_cell(result)
                ran.append(cell)
            assert cell
            if result and has_verdict(result.case):
                if not (only_newer and cell.verdict and cell.verdict.started > result.started):
                    _set_verdict(cell, result)
            # A night is superseded if one runner ran again. The other runners' results then belong to the newer night.
            elif cell.verdict and not night.superseded:
                # The cell is lost if another runner took its case, or if the case was not left out on purpose.
                cell.lost |= each.replaced or not each.left_out
            cell.latest = result
            if result and not cell.verdict:
                cell.setup = result.setup
        self._take_carried_verdicts(night)
        for cell in ran:
            _take_last_verdict(cell)
        self._forget(night)
        self._last_night = night.started
        return ran

    def stored(self, night: Results) -> Results:
        """A copy of the night that was added last, with all that the history knows beyond that night's own results."""
        by_case = {id(cell.latest.case): cell for cell in self.cells() if cell.latest}
        cases = [_with_history(case, by_case[id(case)]) for case in night.cases]
        carried = (cell for cell in self.cells() if cell.verdict is not cell.latest)
        return night.model_copy(update={"cases": cases, "earlier_verdicts": _earlier_verdicts(carried)})

    def start(self, run: Results) -> None:
        """Add a run that is about to start, and give it the last verdicts of the cases that it collected.

        A run that is cut short or narrowed by `-k` can then be a baseline for all of them.
        """
        for cell in self.add(run):
            if cell.latest and cell.verdict:
                cell.latest.case.last_verdict = cell.verdict.as_last_verdict()
        (part,) = parts_of(run)
        deselected = (f"{matrix}::{case}" for matrix, cases in part.deselected.items() for case in cases)
        cells = (cell for name in deselected for cell in self._cells.get(name, ()))
        run.earlier_verdicts = _earlier_verdicts(cell for cell in cells if cell.setup.runner == run.runner)

    def speeds(self, runner: str | None) -> dict[str, list[Speed]]:
        """The speeds of each case's last verdicts on this runner, by name. A case has one for each of its cells."""
        found: dict[str, list[Speed]] = {}
        for cell in self.cells():
            if cell.setup.runner == runner and cell.verdict and (speed := timed(cell.verdict.case)):
                found.setdefault(cell.verdict.case.name, []).append(speed)
        return found

    def _new_cell(self, result: Result) -> Cell:
        cell = Cell(result.setup)
        self._cells.setdefault(result.case.name, []).append(cell)
        return cell

    def _take_carried_verdicts(self, night: Results) -> None:
        """Take the verdicts that a night carries, for the cells that it did not test, unless later ones are known."""
        carried: dict[str, list[tuple[Result, bool]]] = defaultdict(list)
        for verdict, lost in carried_by(night):
            carried[verdict.case.name].append((verdict, lost))
        for name, verdicts in carried.items():
            untested = [cell for cell in self._cells.get(name, ()) if not (cell.latest and cell.latest is cell.verdict)]
            cells = matching_cells(untested, [verdict for verdict, _ in verdicts], missing_runners=())
            for known, (verdict, lost) in zip(cells, verdicts, strict=True):
                cell = known or self._new_cell(verdict)
                if cell.verdict is None or verdict.started > cell.verdict.started:
                    _set_verdict(cell, verdict)
                    cell.lost = lost
                elif verdict.started == cell.verdict.started:
                    cell.onsets = onsets.after(cell, verdict)

    def _forget(self, night: Results) -> None:
        for name, cells in list(self._cells.items()):
            if all(cell.latest for cell in cells):
                continue
            ages = {cell: night.started - cell.verdict.night for cell in cells if cell.verdict and not cell.latest}
            gone = [cell for cell in ages if cell.lost and cell.setup.runner not in night.missing_runners]
            too_many = sorted(gone, key=ages.__getitem__)[MAX_LOST_CELLS:]
            kept = {cell for cell in ages if ages[cell] < KEPT_FOR} - {*too_many}
            cells[:] = [cell for cell in cells if cell.latest or cell in kept]
            if not cells:
                del self._cells[name]


def _set_verdict(cell: Cell, verdict: Result) -> None:
    cell.onsets = onsets.after(cell, verdict)
    cell.verdict, cell.setup, cell.lost = verdict, verdict.setup, False


def _take_last_verdict(cell: Cell) -> None:
    """Take the `last_verdict` of the cell's untested result, unless that verdict or a later one is known in full."""
    assert cell.latest
    case, last = cell.latest.case, cell.latest.case.last_verdict
    # The first release stored no status. Such a verdict must not be taken for a pass.
    if last is None or last.status is None or has_verdict(case):
        return
    if cell.verdict is None or last.started > cell.verdict.started:
        # `red` says whether pytest counted the verdict as a failure. A `CaseResult` has no such field.
        fields = {name: value for name, value in last if name != "red"}
        then = case.model_copy(update={**fields, "left_out": None, "reason": None, "cause": None, "last_verdict": None})
        _set_verdict(cell, Result(then, cell.setup, None, last.started, last.started))
        cell.lost = case.left_out is None


def _with_history(case: CaseResult, cell: Cell) -> CaseResult:
    if has_verdict(case):
        return case.model_copy(update={"onsets": list(cell.onsets)}) if cell.onsets or case.onsets else case
    return case.model_copy(update={"last_verdict": cell.verdict.as_last_verdict()}) if cell.verdict else case


def _earlier_verdicts(cells: Iterable[Cell]) -> list[EarlierVerdicts]:
    """The last verdicts of these cells. Those that share a night and an environment are stored together."""
    groups: dict[tuple[object, ...], EarlierVerdicts] = {}
    for cell in cells:
        if (verdict := cell.verdict) is None:
            continue
        key = verdict.night, cell.setup.runner, id(verdict.environment), cell.lost
        if key not in groups:
            groups[key] = EarlierVerdicts(
                night=verdict.night, runner=cell.setup.runner, environment=verdict.environment, lost=cell.lost, cases=[]
            )
        fields = {"started": verdict.started, "onsets": list(cell.onsets)}
        groups[key].cases.append(verdict.case.model_copy(update=_WITHOUT_DETAILS | fields))
    return list(groups.values())
