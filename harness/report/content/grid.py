"""Lays one matrix's cases out as a table: devices across the top, and the other axes down the side.

A case is one test: one combination of a matrix's values. A label is the name of one value on an axis, such as
`float16`. A setup is the runner (CI machine), hardware and software versions that a case ran on.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from harness.matrix.cases.selection import label_of
from harness.results.record import CaseResult, MatrixInfo

MAX_COLUMNS = 6
"""A second axis goes across only if the table then has at most this many columns."""


class Column(NamedTuple):
    device: str
    setup_name: str
    """Tells apart the columns of one device whose hardware or versions differ. Empty if it has only one setup."""
    label: str
    """The label on `Grid.column_axis`. Empty if there is none."""


class GridRow(NamedTuple):
    labels: tuple[str, ...]
    """One for each of `Grid.row_axes`. Empty where a case from the matrix's `include` list lacks that axis."""
    cells: list[list[CaseResult]]
    """One for each of `Grid.columns`."""


@dataclass(frozen=True)
class Grid:
    """Every case is in exactly one cell. All text is as the matrix gave it, so escape it for the format.

    `columns` has the devices side by side, each split by `column_axis` if that is not None. The other axes that vary
    are `row_axes`; with none there is one row, with no labels. `constant_axes` has the axes on which all cases agree,
    but never `device`. A cell is empty where the matrix has no such case, and has several only for a case with two
    results.
    """

    constant_axes: dict[str, str]
    row_axes: list[str]
    column_axis: str | None
    columns: list[Column]
    rows: list[GridRow]

    def heading(self, column: Column) -> str:
        """A column's name on one line, such as `cuda · dtype=float16`."""
        label = column.label and f"{self.column_axis}={column.label}"
        return " · ".join(filter(None, (column.device, column.setup_name, label)))


def layout(
    cases: Sequence[CaseResult], info: MatrixInfo | None, setup_name: Callable[[CaseResult], str] = lambda case: ""
) -> Grid:
    """Lay out one matrix's cases, with axes and labels in the order of `info`.

    Cases of one device go into separate columns if `setup_name` gives different names for them.
    """
    order = _order(cases, info)
    devices = order.pop("device", {})
    constant_axes = {axis: next(iter(labels)) for axis, labels in order.items() if len(labels) == 1}
    varying = [axis for axis in order if axis not in constant_axes]
    places = [(case.device, setup_name(case)) for case in cases]
    across = _column_axis(cases, places, varying)
    row_axes = [axis for axis in varying if axis != across]

    cells: dict[tuple[str, ...], dict[Column, list[CaseResult]]] = defaultdict(lambda: defaultdict(list))
    for case, place in zip(cases, places, strict=True):
        column = Column(*place, _label(case, across) if across else "")
        cells[tuple(_label(case, axis) for axis in row_axes)][column].append(case)
    columns = sorted(
        {column for row in cells.values() for column in row},
        key=lambda column: (
            devices.get(column.device, 0),
            column.setup_name,
            order[across][column.label] if across else 0,
        ),
    )
    rows = [
        GridRow(labels, [cells[labels][column] for column in columns])
        for labels in sorted(cells, key=lambda labels: [order[axis][labels[n]] for n, axis in enumerate(row_axes)])
    ]
    return Grid(constant_axes, row_axes, across, columns, rows)


def _label(case: CaseResult, axis: str) -> str:
    return label_of(case.axes, axis) or ""


def _order(cases: Sequence[CaseResult], info: MatrixInfo | None) -> dict[str, dict[str, int]]:
    """Return each axis that the cases use, with the position of each label that they use."""
    declared = info.axes if info else {}
    used = dict.fromkeys(axis for case in cases for axis in case.axes)
    order = {}
    for axis in dict.fromkeys([*declared, *used]):
        if axis in used:
            labels = dict.fromkeys(_label(case, axis) for case in cases)
            ranked = (label for label in dict.fromkeys([*declared.get(axis, []), *labels]) if label in labels)
            order[axis] = {label: position for position, label in enumerate(ranked)}
    return order


def _column_axis(cases: Sequence[CaseResult], places: list[tuple[str, str]], varying: list[str]) -> str | None:
    """Choose the axis to put across the top: the one that gives the fewest rows.

    The table must have at most `MAX_COLUMNS` columns, and be at least half full. `places` has each case's device and
    setup name.
    """
    if len(varying) < 2:
        return None
    heights = {}
    for axis in varying:
        width = len({(place, _label(case, axis)) for case, place in zip(cases, places, strict=True)})
        if width <= MAX_COLUMNS and all(_label(case, axis) for case in cases):
            others = [other for other in varying if other != axis]
            height = len({tuple(_label(case, other) for other in others) for case in cases})
            if width * height <= 2 * len(cases):
                heights[axis] = height
    return min(reversed(heights), key=heights.__getitem__, default=None)
