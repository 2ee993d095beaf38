"""Which cases a `when` or an `exclude` speaks of, at a cost that grows only with what it matches."""

from __future__ import annotations

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from harness.matrix.vocabulary import AUTO, MODE_AXES

Selection = dict[str, frozenset[str]]
"""Axis name to the labels that match."""
Row = Mapping[str, str]
"""A case's labels, by axis."""
_Shape = tuple[str, ...]
"""The axes that a selection names. A file has few shapes, however many selections it has."""
_Labels = tuple[str | None, ...]


def label_of(row: Row, axis: str) -> str | None:
    """A case's label on an axis. An included case that leaves out a backend or mode leaves it to vLLM."""
    return row.get(axis, AUTO if axis in MODE_AXES else None)


class Selections:
    """Numbered selections over some rows, filed under each combination of labels that they match."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows
        self._present: dict[_Shape, set[_Labels]] = {}
        self._filed: dict[_Shape, dict[_Labels, list[int]]] = {}

    def add(self, number: int, selection: Selection) -> bool:
        """Returns whether it matches any row. Numbers must ascend."""
        shape = tuple(sorted(selection))
        if shape not in self._present:
            self._present[shape] = {_labels(row, shape) for row in self._rows}
            self._filed[shape] = defaultdict(list)
        found = _among(self._present[shape], [selection[axis] for axis in shape])
        for labels in found:
            self._filed[shape][labels].append(number)
        return bool(found)

    def matching(self, row: Row) -> Iterator[int]:
        """The numbers of those that match one of the rows, the highest first."""
        filed = (by_labels.get(_labels(row, shape)) for shape, by_labels in self._filed.items())
        lists = [reversed(numbers) for numbers in filed if numbers]
        return lists[0] if len(lists) == 1 else heapq.merge(*lists, reverse=True)


def _labels(row: Row, shape: _Shape) -> _Labels:
    return tuple([label_of(row, axis) for axis in shape])


def _among(present: set[_Labels], wanted: list[frozenset[str]]) -> list[_Labels]:
    """Goes through the shorter of the two: the combinations that are wanted, or those that rows have."""
    if math.prod(map(len, wanted)) <= len(present):
        return [labels for labels in itertools.product(*wanted) if labels in present]
    return [labels for labels in present if all(text in texts for text, texts in zip(labels, wanted, strict=True))]
