"""Matches `exclude` entries and the `when` of rules to cases.

A file may have thousands of rules and thousands of cases, so testing every rule against every case would be too slow.
`Selections` builds an index in which a case looks up its rules.

A *case* is one test. It has one *label*, the name of a value, on each axis of its matrix file. A *rule* is an entry of
the file's `expect`, which says what result the cases that match its `when` should have.
"""

from __future__ import annotations

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from harness.matrix.vocabulary import AUTO, MODE_AXES

Selection = dict[str, frozenset[str]]
"""A `when` or an `exclude` entry: for each axis that it names, the labels that match."""
Row = Mapping[str, str]
"""A case's labels, by axis."""
_AxisNames = tuple[str, ...]
"""The axes that a selection names, sorted. Even a file with many selections has few different such tuples."""
_Labels = tuple[str | None, ...]


def label_of(row: Row, axis: str) -> str | None:
    """Return a case's label on an axis. A case without that axis has None, or `auto` for a backend or a mode."""
    return row.get(axis, AUTO if axis in MODE_AXES else None)


class Selections:
    """An index from the labels of `rows` to the selections that match them, each by its position in its list."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows
        self._labels_in_rows: dict[_AxisNames, set[_Labels]] = {}
        self._numbers: dict[_AxisNames, dict[_Labels, list[int]]] = {}

    def add(self, number: int, selection: Selection) -> bool:
        """Add a selection, and return whether it matches any row. Each call must give a higher number than the last."""
        axes = tuple(sorted(selection))
        if axes not in self._labels_in_rows:
            self._labels_in_rows[axes] = {_labels(row, axes) for row in self._rows}
            self._numbers[axes] = defaultdict(list)
        found = _matching_labels(self._labels_in_rows[axes], [selection[axis] for axis in axes])
        for labels in found:
            self._numbers[axes][labels].append(number)
        return bool(found)

    def matching(self, row: Row) -> Iterator[int]:
        """Return the numbers of the selections that match `row`, the highest first. `row` must be one of `rows`."""
        found = (by_labels.get(_labels(row, axes)) for axes, by_labels in self._numbers.items())
        lists = [reversed(numbers) for numbers in found if numbers]
        return lists[0] if len(lists) == 1 else heapq.merge(*lists, reverse=True)


def _labels(row: Row, axes: _AxisNames) -> _Labels:
    return tuple([label_of(row, axis) for axis in axes])


def _matching_labels(present: set[_Labels], allowed: list[frozenset[str]]) -> list[_Labels]:
    """Return the combinations in `present` that fit `allowed`, by looping over whichever of the two has fewer."""
    if math.prod(map(len, allowed)) <= len(present):
        return [labels for labels in itertools.product(*allowed) if labels in present]
    return [labels for labels in present if all(text in texts for text, texts in zip(labels, allowed, strict=True))]
