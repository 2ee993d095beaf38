"""Finds the cell that each of a night's results continues, and says why a cell has no result.

A case is one test of a matrix, and a runner is one CI machine. A cell is one case on one runner, followed from night to
night. A night is a group of runs that are reported together. A result is a verdict if the case was really tested. A
`Setup` is the runner, hardware and versions that a case ran on.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from harness.results.cells import Cell, Result, results_of
from harness.results.reading import Setup, has_verdict, parts_of
from harness.results.record import Results


@dataclass(slots=True)
class Pair:
    """A cell and its result in a night. A new cell has only the result, and a cell that did not run only itself."""

    cell: Cell | None
    result: Result | None
    left_out: bool = False
    """The night left the cell out on purpose."""
    stands_in_for: Cell | None = None
    """For a new cell, another runner's cell of the same case, whose place it takes tonight."""
    replaced: bool = False
    """The cell has no result, because another cell of the same case has taken its place."""


def pair(cells: Mapping[str, Sequence[Cell]], night: Results, is_same_day: bool) -> Iterator[Pair]:
    """Give every cell and every result of the night a `Pair`. `cells` has the known cells by the case's name.

    `is_same_day` is whether the night began on the same day as the one before it, as a rerun does.
    """
    results: dict[str, list[Result]] = defaultdict(list)
    for result in results_of(night):
        results[result.case.name].append(result)
    absences = _Absences(cells, night, is_same_day)
    for name in {**results, **cells}:
        known, new = cells.get(name, ()), results.get(name, [])
        pairs = [
            Pair(cell, result, left_out=result.case.left_out is not None)
            for cell, result in zip(matching_cells(known, new, night.missing_runners), new, strict=True)
        ]
        found = {each.cell for each in pairs}
        if absent := [cell for cell in known if cell not in found]:
            pairs += absences.explain(absent, pairs)
        yield from pairs


def matching_cells(
    cells: Sequence[Cell], results: Sequence[Result], missing_runners: Sequence[str]
) -> list[Cell | None]:
    """For each of one case's results, the cell that it continues, or None. No cell is given twice."""
    # On most nights each cell runs just as it did the night before.
    if [cell.setup for cell in cells] == [result.setup for result in results] and all(
        cell.verdict and has_verdict(result.case) for cell, result in zip(cells, results, strict=True)
    ):
        return list(cells)
    present = [cell for cell in cells if cell.setup.runner not in missing_runners]
    return _closest(present, results, _is_same_machine)


def _closest(
    cells: Sequence[Cell], results: Sequence[Result], may_pair: Callable[[Setup, Setup], bool]
) -> list[Cell | None]:
    """Give each result the most alike of the cells that `may_pair` allows it, starting with the closest pair."""
    candidates = [
        (_distance(cell, result), position, cell)
        for position, result in enumerate(results)
        for cell in cells
        if may_pair(cell.setup, result.setup)
    ]
    found: list[Cell | None] = [None] * len(results)
    for _, position, cell in sorted(candidates, key=lambda candidate: candidate[0]):
        if found[position] is None and cell not in found:
            found[position] = cell
    return found


def _is_same_machine(old: Setup, new: Setup) -> bool:
    """Runners with names are told apart by those. If either has no name, only the hardware can tell."""
    if old.runner and new.runner:
        return old.runner == new.runner
    # A machine that has lost its device, or has not yet started the case, shows no hardware.
    return old.hardware == new.hardware or not (old.hardware and new.hardware)


def _distance(cell: Cell, result: Result) -> tuple[float, ...]:
    old, new = cell.setup, result.setup
    old_vllm, new_vllm = (dict(setup.versions).get("vllm", "") for setup in (old, new))
    return (
        old.runner != new.runner,
        old.hardware != new.hardware,
        old.versions != new.versions,
        old_vllm != new_vllm,
        cell.lost,
        -_common_length(old_vllm, new_vllm),  # A nightly build's version changes only at its end.
        not has_verdict(result.case),
        -cell.verdict.started.timestamp() if cell.verdict else 0,
    )


def _common_length(one: str, other: str) -> int:
    """For how many characters two texts are the same at their start."""
    return sum(itertools.takewhile(bool, (mine == theirs for mine, theirs in zip(one, other, strict=False))))


class _Absences:
    """Says why cells have no result in a night."""

    def __init__(self, cells: Mapping[str, Sequence[Cell]], night: Results, is_same_day: bool) -> None:
        self._night = night
        self._names = {case.name for case in night.cases}
        self._known_runners = {cell.setup.runner for known in cells.values() for cell in known}
        self._deselected: dict[str | None, set[str]] = {}
        """It has a key for each runner that reported."""
        for part in parts_of(night):
            names = (f"{matrix}::{case}" for matrix, cases in part.deselected.items() for case in cases)
            self._deselected.setdefault(part.runner, set()).update(names)
        # A rerun is a night in which each runner repeats only some of the cases that it has run before.
        self._is_rerun = (
            is_same_day
            and bool(self._deselected)
            and all(
                any(cell.verdict and cell.setup.runner == runner for name in names for cell in cells.get(name, ()))
                for runner, names in self._deselected.items()
            )
        )

    def explain(self, absent: list[Cell], present: list[Pair]) -> list[Pair]:
        """Return a pair for each `absent` cell of one case. Any of the `present` pairs may become its stand-in."""
        pairs = {cell: Pair(cell, None, left_out=self._is_on_purpose(cell)) for cell in absent}
        # No other runner makes up for one that was expected.
        vacant = [
            cell
            for cell in absent
            if cell.verdict and not cell.lost and cell.setup.runner not in self._night.missing_runners
        ]
        new = [(each, each.result) for each in present if each.cell is None and each.result]
        stood_in_for = _closest(vacant, [result for _, result in new], self._may_stand_in)
        for (each, _), cell in zip(new, stood_in_for, strict=True):
            if cell:
                each.stands_in_for, pairs[cell].replaced = cell, True
        # A stand-in leaves when the runner that it stood in for returns. That is no loss.
        returned = [each.result for each in present if each.result and _has_returned(each.cell, each.result)]
        leaving = [cell for cell in vacant if not (pairs[cell].replaced or pairs[cell].left_out)]
        for cell in filter(None, _closest(leaving, returned, self._may_leave_for)):
            pairs[cell].replaced = True
        return list(pairs.values())

    def _may_stand_in(self, old: Setup, new: Setup) -> bool:
        """A single run is compared with the baseline that its user chose, on whatever hardware that ran."""
        return self._night.parts is None or old.hardware == new.hardware or old.runner == new.runner

    def _may_leave_for(self, leaving: Setup, returned: Setup) -> bool:
        return leaving.runner == returned.runner or leaving.runner not in self._deselected

    def _is_on_purpose(self, cell: Cell) -> bool:
        if cell.verdict is None:
            return False
        night, case, runner = self._night, cell.verdict.case, cell.setup.runner
        if night.parts is None:  # These results are one run, and not several that were merged.
            # A single run need not have the cases that other runners contributed to a merged baseline.
            is_another_runners = night.runner not in (None, runner) and night.runner in self._known_runners
            return is_another_runners or case.name in self._names or case.name in self._deselected[night.runner]
        if runner in night.missing_runners:
            return False
        if self._is_rerun and (runner not in self._deselected or case.matrix not in night.matrices):
            return True
        if runner in self._deselected:
            return case.name in self._deselected[runner]
        # Each runner deselects the devices of the others. That must not hide the cases of a runner that is gone.
        is_gone = runner is not None and any(self._deselected)
        return not is_gone and any(case.name in names for names in self._deselected.values())


def _has_returned(cell: Cell | None, result: Result) -> bool:
    return cell is not None and cell.lost and cell.latest is None and has_verdict(result.case)
