"""Expands `axes`, `exclude` and `include` into cases with stable ids, and matches the `expect` rules to those cases.

A *case* is one test. It has one *label*, the name of a value, on each axis of its matrix file. A *row* is a case's
labels by axis. A *selector* picks cases by their labels: it is an `exclude` entry, or the `when` of a rule.
"""

from __future__ import annotations

import functools
import hashlib
import itertools
import math
import re
from collections.abc import Collection, Mapping
from typing import Any

from harness.matrix.cases.axes import AxisReader
from harness.matrix.cases.case import Case, Matrix
from harness.matrix.cases.selection import Selections
from harness.matrix.schema.block import as_list
from harness.matrix.schema.mistakes import MistakeCollector, StopChecking
from harness.matrix.schema.settings import Settings
from harness.matrix.vocabulary import MODE_AXES
from harness.matrix.yaml_file.source import Location, Mistake

MAX_CASES = 200_000
"""The limit on a matrix's cases, counted before `exclude` removes any."""
MAX_AXES = 32

# In an `include` entry, `model` and `entrypoint` are axes, so that they appear in the id.
_SETTINGS_OF_AN_INCLUDE = frozenset(Settings.model_fields) - {"model", "entrypoint"}


def expand(matrix: Matrix, devices: Collection[str], collector: MistakeCollector) -> None:
    """Fill in `matrix.axes`, `matrix.cases` and `matrix.rule_index` from the file, and record mistakes in `collector`.

    `devices` are the device names that the file may use without declaring them.
    """
    _Expander(matrix, AxisReader(matrix, {*devices, *matrix.file.devices}, collector), collector).run()


def case_id(axes: Mapping[str, str]) -> str:
    """Return the id for these labels.

    The backend and modes come first, then the other axes by name, and the device last. So reordering a file's axes
    does not change its ids.
    """
    return "-".join(_id_part(axis, axes[axis]) for axis in _id_order(tuple(axes)))


@functools.lru_cache(maxsize=256)
def _id_order(axes: tuple[str, ...]) -> list[str]:
    others = sorted(axis for axis in axes if axis not in (*MODE_AXES, "device"))
    return [*(axis for axis in MODE_AXES if axis in axes), *others, "device"]


@functools.lru_cache(maxsize=4096)
def _id_part(axis: str, label: str) -> str:
    """Return `axis=label` with only characters that pytest accepts in a node id on its command line."""
    safe = re.sub(r"[^\w.+/-]+", "_", label)[:80]
    if safe != label:  # Two labels may differ only in what was replaced or cut off.
        safe += "_" + hashlib.sha256(label.encode(errors="replace")).hexdigest()[:6]
    return f"{axis}={safe}"


class _Expander:
    def __init__(self, matrix: Matrix, axes: AxisReader, collector: MistakeCollector) -> None:
        self._matrix = matrix
        self._file = matrix.file
        self._axes = axes
        self._collector = collector
        self._cases: dict[str, Case] = {}
        self._count = 0
        self._skipped_an_include = False

    def run(self) -> None:
        labels = self._matrix.axes
        for axis, values in self._file.axes.items():
            self._check_limits(len(values), ("axes", axis))
            self._axes.read(axis, values)
        self._axes.require_a_device()
        self._count = math.prod(map(len, labels.values()))
        self._check_limits(self._count, ("axes",))
        # An `include` entry need not repeat an axis that has only one value.
        implied = {axis: list(labels[axis]) for axis, values in self._file.axes.items() if len(values) == 1}
        rows = [dict(zip(labels, texts, strict=True)) for texts in itertools.product(*labels.values())]
        for row in self._without_excluded(rows):
            self._add(row)
        for number, entry in enumerate(self._file.include):
            with self._collector.at("include", number):
                self._include(number, entry, implied)
        if not self._cases and self._has_every_case():
            self._collector.add(Mistake("'exclude' leaves no case"), "exclude")
        self._matrix.cases = list(self._cases.values())
        self._read_rules()

    def _has_every_case(self) -> bool:
        """Whether no case was lost to a mistake. If one was, a rule that matches no case may still be right."""
        return self._axes.have_no_mistakes and not self._skipped_an_include

    def _check_limits(self, count: int, location: Location) -> None:
        if count > MAX_CASES:
            message = f"{count:,} cases are over the limit of {MAX_CASES:,}, counted before 'exclude'"
        elif len(self._matrix.axes) > MAX_AXES:
            message = f"{len(self._matrix.axes)} axes are over the limit of {MAX_AXES}"
        else:
            return
        self._collector.add(Mistake(f"{message}; split the matrix into several files"), *location)
        raise StopChecking

    def _without_excluded(self, rows: list[dict[str, str]]) -> list[dict[str, str]]:
        index = Selections(rows)
        for number, selector in enumerate(self._file.exclude):
            location = "exclude", number
            if not selector:
                self._collector.add(Mistake("an 'exclude' entry with no keys would remove every case"), *location)
            elif (selection := self._axes.selection(selector, location)) and not index.add(number, selection):
                self._report_no_match(selector, "this 'exclude' can match no case", location)
        return [row for row in rows if next(index.matching(row), None) is None]

    def _read_rules(self) -> None:
        index = self._matrix.rule_index = Selections([case.axes for case in self._matrix.cases])
        for number, rule in enumerate(self._file.expect):
            location = "expect", number, "when"
            if (selection := self._axes.selection(rule.when, location)) is None:
                continue
            if not index.add(number, selection) and self._cases:
                message = "this 'expect' rule can match no case: that combination is excluded or absent"
                self._report_no_match(rule.when, message, location)

    def _report_no_match(self, selector: Mapping[str, Any], message: str, location: Location) -> None:
        if self._has_every_case() and not self._axes.names_absent_custom_device(selector):
            self._collector.add(Mistake(message), *location)

    def _include(self, number: int, entry: Mapping[str, Any], implied: dict[str, list[str]]) -> None:
        """Add the cases of one `include` entry. `implied` has the labels of the axes that the entry may leave out."""
        location = "include", number
        written_settings = {key: value for key, value in entry.items() if self._is_setting(key, value)}
        choices = dict(implied)
        for axis, values in entry.items():
            if axis not in written_settings:
                choices[axis] = [text for _, text in self._axes.declare(axis, as_list(values), (*location, axis))]
        settings: dict[str, Any] | None = None
        with self._collector.at(*location):
            settings = Settings.model_validate(written_settings).as_written() if written_settings else None
        if "device" not in choices:
            self._skipped_an_include = True
            if self._axes.have_no_mistakes:
                raise Mistake("an included case needs 'device'")
            return
        self._count += math.prod(map(len, choices.values()))
        self._check_limits(self._count, location)
        if all(choices.values()):
            order = [axis for axis in self._matrix.axes if axis in choices]
            for labels in itertools.product(*(choices[axis] for axis in order)):
                self._add(dict(zip(order, labels, strict=True)), number, settings)

    def _is_setting(self, key: str, value: Any) -> bool:
        """Whether a key of an `include` entry is a setting and not an axis."""
        # `workload` can be either. The setting takes a mapping, and the axis takes names.
        if key == "workload" and key not in self._axes.variant_axes and value is not None:
            return isinstance(value, dict)
        return key in _SETTINGS_OF_AN_INCLUDE and key not in self._matrix.axes

    def _add(
        self, row: dict[str, str], include_index: int | None = None, settings: dict[str, Any] | None = None
    ) -> None:
        if "device" not in row:  # `require_a_device` has reported this.
            return
        case = Case(self._matrix, case_id(row), row, include_index, settings)
        earlier = self._cases.setdefault(case.id, case)
        # After another mistake, the `exclude` entry that would have removed the earlier case may have been skipped.
        if (earlier.axes, earlier.included_settings) != (row, settings) and not self._collector.mistakes:
            raise Mistake(f"the case {case.id} is already in the matrix with other settings; exclude that one")
