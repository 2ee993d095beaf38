"""Axes, `exclude` and `include` to cases with stable ids, and `expect` to the cases that it speaks of."""

from __future__ import annotations

import functools
import hashlib
import itertools
import math
import re
from collections.abc import Collection, Mapping
from typing import Any

from harness.matrix.cases.axes import Axes
from harness.matrix.cases.case import Case, Matrix
from harness.matrix.cases.selection import Selections
from harness.matrix.schema.block import as_list
from harness.matrix.schema.mistakes import Collector, Enough
from harness.matrix.schema.settings import Settings
from harness.matrix.vocabulary import MODE_AXES
from harness.matrix.yaml_file.source import Mistake, Place

MAX_CASES = 200_000
"""Counted before `exclude`."""
MAX_AXES = 32

_INLINE = frozenset(Settings.model_fields) - {"model", "entrypoint"}


def expand(matrix: Matrix, devices: Collection[str], collector: Collector) -> None:
    """Fill in a matrix's axes, cases and rules. `devices` are the names that exist without being declared."""
    _Expander(matrix, Axes(matrix, {*devices, *matrix.file.devices}, collector), collector).run()


def case_id(axes: Mapping[str, str]) -> str:
    """Backend and modes first, the device last and the rest by name, so that the file's order does not matter."""
    return "-".join(_id_part(axis, axes[axis]) for axis in _id_order(tuple(axes)))


@functools.lru_cache(maxsize=256)
def _id_order(axes: tuple[str, ...]) -> list[str]:
    others = sorted(axis for axis in axes if axis not in (*MODE_AXES, "device"))
    return [*(axis for axis in MODE_AXES if axis in axes), *others, "device"]


@functools.lru_cache(maxsize=4096)
def _id_part(axis: str, text: str) -> str:
    """Text that pytest can take back as a node id. A digest keeps labels apart that differ only in what is dropped."""
    plain = re.sub(r"[^\w.+/-]+", "_", text)[:80]
    if plain != text:
        plain += "_" + hashlib.sha256(text.encode(errors="replace")).hexdigest()[:6]
    return f"{axis}={plain}"


class _Expander:
    def __init__(self, matrix: Matrix, axes: Axes, collector: Collector) -> None:
        self._matrix = matrix
        self._file = matrix.file
        self._axes = axes
        self._collector = collector
        self._cases: dict[str, Case] = {}
        self._count = 0
        self._lacks_an_include = False

    def run(self) -> None:
        labels = self._matrix.axes
        for axis, values in self._file.axes.items():
            self._check_limits(len(values), ("axes", axis))
            self._axes.read(axis, values)
        self._axes.require_a_device()
        self._count = math.prod(map(len, labels.values()))
        self._check_limits(self._count, ("axes",))
        # An included case need not repeat an axis that has one value.
        implied = {axis: list(labels[axis]) for axis, values in self._file.axes.items() if len(values) == 1}
        rows = [dict(zip(labels, texts, strict=True)) for texts in itertools.product(*labels.values())]
        for row in self._without_excluded(rows):
            self._add(row, None)
        for number, entry in enumerate(self._file.include):
            with self._collector.at("include", number):
                self._include(entry, implied, ("include", number))
        if not self._cases and self._is_whole():
            self._collector.note(Mistake("'exclude' leaves no case"), "exclude")
        self._matrix.cases = list(self._cases.values())
        self._read_rules()

    def _is_whole(self) -> bool:
        """Whether the cases are all that the file means. Otherwise a selector that matches none may be right."""
        return self._axes.are_whole and not self._lacks_an_include

    def _check_limits(self, count: int, place: Place) -> None:
        if count > MAX_CASES:
            message = f"{count:,} cases are over the limit of {MAX_CASES:,}, counted before 'exclude'"
        elif len(self._matrix.axes) > MAX_AXES:
            message = f"{len(self._matrix.axes)} axes are over the limit of {MAX_AXES}"
        else:
            return
        self._collector.note(Mistake(message), *place)
        raise Enough

    def _without_excluded(self, rows: list[dict[str, str]]) -> list[dict[str, str]]:
        index = Selections(rows)
        for number, selector in enumerate(self._file.exclude):
            place = "exclude", number
            if not selector:
                self._collector.note(Mistake("an 'exclude' entry with no keys would remove every case"), *place)
            elif (selection := self._axes.selection(selector, place)) and not index.add(number, selection):
                self._matches_nothing(selector, "this 'exclude' can match no case", place)
        return [row for row in rows if next(index.matching(row), None) is None]

    def _read_rules(self) -> None:
        index = self._matrix.rule_index = Selections([case.axes for case in self._matrix.cases])
        for number, rule in enumerate(self._file.expect):
            place = "expect", number, "when"
            if (selection := self._axes.selection(rule.when, place)) is None:
                continue
            if not index.add(len(self._matrix.rules), selection) and self._cases:
                message = "this 'expect' rule can match no case: that combination is excluded or absent"
                self._matches_nothing(rule.when, message, place)
            self._matrix.rules.append((selection, rule))

    def _matches_nothing(self, selector: Mapping[str, Any], message: str, place: Place) -> None:
        if self._is_whole() and not self._axes.awaits_a_device(selector):
            self._collector.note(Mistake(message), *place)

    def _include(self, entry: Mapping[str, Any], implied: dict[str, list[str]], place: Place) -> None:
        inline = {key: value for key, value in entry.items() if self._is_setting(key, value)}
        choices = dict(implied)
        for axis, values in entry.items():
            if axis not in inline:
                choices[axis] = [text for _, text in self._axes.declare(axis, as_list(values), (*place, axis))]
        own: dict[str, Any] | None = None
        with self._collector.at(*place):
            own = Settings.model_validate(inline).given() if inline else None
        if "device" not in choices:
            self._lacks_an_include = True
            if self._axes.are_whole:
                raise Mistake("an included case needs 'device'")
            return
        self._count += math.prod(map(len, choices.values()))
        self._check_limits(self._count, place)
        if all(choices.values()):
            order = [axis for axis in self._matrix.axes if axis in choices]
            for labels in itertools.product(*(choices[axis] for axis in order)):
                self._add(dict(zip(order, labels, strict=True)), own)

    def _is_setting(self, key: str, value: Any) -> bool:
        """`workload` is both an axis and a block of settings, and only the block is a mapping."""
        if key == "workload" and key not in self._axes.variants and value is not None:
            return isinstance(value, dict)
        return key in _INLINE and key not in self._matrix.axes

    def _add(self, row: dict[str, str], own: dict[str, Any] | None) -> None:
        if "device" not in row:  # That has been noted.
            return
        case = Case(self._matrix, case_id(row), row, own)
        earlier = self._cases.setdefault(case.id, case)
        # After a mistake, an `exclude` that would have made room for this case may have been passed over.
        if (earlier.axes, earlier.own) != (row, own) and not self._collector.found:
            raise Mistake(f"the case {case.id} is already in the matrix with other settings; exclude that one")
