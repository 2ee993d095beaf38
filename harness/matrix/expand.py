"""Axes, `exclude` and `include` to cases with stable ids, and `expect` to the cases that it speaks of."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import itertools
import math
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from pydantic import ValidationError

from harness.matrix.block import as_list, as_text, first_mistake
from harness.matrix.case import Case, Matrix
from harness.matrix.labels import OWN_AXES, check_axis_name, label
from harness.matrix.selection import Selection, Selections
from harness.matrix.settings import Settings
from harness.matrix.source import BOOLEANS, Mistake
from harness.matrix.vocabulary import AUTO, CUSTOM, DEVICES, MODE_AXES, PRESETS, device_name, unknown

MAX_CASES = 200_000
"""Counted before `exclude`."""
MAX_AXES = 32

_INLINE = frozenset(Settings.model_fields) - {"model", "entrypoint"}


def expand(matrix: Matrix, devices: Collection[str]) -> None:
    """Fill in a matrix's axes, cases and rules. `devices` are the names that exist without being declared."""
    _Expander(matrix, {*devices, *matrix.file.devices}).run()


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


@contextlib.contextmanager
def _at(*place: str | int) -> Iterator[None]:
    try:
        yield
    except (Mistake, ValidationError) as error:
        mistake = error if isinstance(error, Mistake) else first_mistake(error)
        raise Mistake(str(mistake), *place, *mistake.place) from None


class _Expander:
    def __init__(self, matrix: Matrix, devices: set[str]) -> None:
        self._matrix = matrix
        self._file = matrix.file
        self._axes = matrix.axes
        self._devices = devices
        self._custom = sorted(devices.difference(DEVICES))
        self._variants = {axis for axis, values in matrix.file.axes.items() if isinstance(values, dict)}
        self._implied: dict[str, list[str]] = {}
        """The axes with one value, which an included case need not repeat."""

    def run(self) -> None:
        with _at("axes"):
            self._read_axes()
            self._count = self._within_limit(math.prod(map(len, self._axes.values())))
        rows = [dict(zip(self._axes, labels, strict=True)) for labels in itertools.product(*self._axes.values())]
        cases: dict[str, Case] = {}
        for row in self._without_excluded(rows):
            self._add(cases, row, None)
        for number, entry in enumerate(self._file.include):
            with _at("include", number):
                self._include(cases, entry)
        if not cases:
            raise Mistake("'exclude' leaves no case", "exclude")
        self._matrix.cases = list(cases.values())
        index = self._matrix.rule_index = Selections([case.axes for case in self._matrix.cases])
        for number, rule in enumerate(self._file.expect):
            with _at("expect", number, "when"):
                selection = self._selection(rule.when)
                if not index.add(number, selection) and not self._awaits_a_device(rule.when):
                    raise Mistake("this 'expect' rule can match no case: that combination is excluded or absent")
            self._matrix.rules.append((selection, rule))

    def _within_limit(self, count: int) -> int:
        if count > MAX_CASES:
            raise Mistake(f"{count:,} cases are over the limit of {MAX_CASES:,}, counted before 'exclude'")
        if len(self._axes) > MAX_AXES:
            raise Mistake(f"{len(self._axes)} axes are over the limit of {MAX_AXES}")
        return count

    def _read_axes(self) -> None:
        for axis, values in self._file.axes.items():
            with _at(axis):
                self._axes[axis] = {}
                self._within_limit(len(values))
                if not values or values == [None]:
                    raise Mistake(f"the axis {axis!r} has no values")
                if isinstance(values, dict):
                    self._read_variants(axis, values)
                    continue
                typed: set[str] = set()
                for number, value in enumerate(values):
                    with _at(number):
                        texts = [self._declare(axis, each) for each in self._meant(axis, value)]
                        if not self._is_custom(axis, value):
                            if texts[0] in typed:
                                raise Mistake(f"the axis {axis!r} has {texts[0]!r} twice")
                            typed.add(texts[0])
                if not self._axes[axis]:
                    raise Mistake(f"{CUSTOM!r} stands for no device here: none is declared, and no package adds one")
                if len(values) == 1:
                    self._implied[axis] = list(self._axes[axis])
        if "device" not in self._axes:
            raise Mistake("'axes' needs 'device', such as 'device: [cpu]'")

    def _read_variants(self, axis: str, variants: dict[str, Settings]) -> None:
        if axis in ("device", *MODE_AXES):
            raise Mistake(f"{axis!r} takes a list; give labelled variants an axis of their own")
        if not axis.isidentifier():
            raise Mistake(f"an axis's name has only letters, digits and '_', unlike {axis!r}")
        self._axes[axis] = {text: variant.given() for text, variant in variants.items()}
        if len(variants) == 1:
            self._implied[axis] = list(variants)

    def _is_custom(self, axis: str, value: Any) -> bool:
        """A device that is really called so keeps its name."""
        return axis == "device" and device_name(str(value)) == CUSTOM and CUSTOM not in self._devices

    def _meant(self, axis: str, value: Any) -> list[Any]:
        return self._custom if self._is_custom(axis, value) else [value]

    def _awaits_a_device(self, selector: Mapping[str, Any]) -> bool:
        """Whether it may match nothing only because this machine has no device of someone's own."""
        return not self._custom and any(self._is_custom("device", value) for value in as_list(selector.get("device")))

    def _declare(self, axis: str, value: Any) -> str:
        """Add a value to a list axis, or find the variant that it names."""
        if axis in self._variants:
            return self._known(axis, value)
        check_axis_name(axis)
        text = label(axis, value)
        if axis == "device" and text not in self._devices:
            raise Mistake(unknown("device", text, self._devices) + " A new one goes under 'devices'.")
        layer: dict[str, Any] = {}
        if axis == "backend" and text in PRESETS:
            layer = PRESETS[text].settings
        elif axis in ("model", "entrypoint"):
            layer = {axis: text}
        elif axis == "workload":
            layer = {"workload": {"run": [text]}}
        elif axis not in OWN_AXES:
            layer = Settings(engine={axis: value}).given()
        self._axes.setdefault(axis, {}).setdefault(text, layer)
        return text

    def _known(self, axis: str, value: Any) -> str:
        """The label on `axis` that `value` means."""
        labels = self._axes.get(axis, {})
        text = str(as_text(value)) if axis in self._variants else label(axis, value)
        if text in labels or (axis in MODE_AXES and text == AUTO):
            return text
        alike = [known for known in labels if _fold(known) == _fold(text)]
        if len(alike) > 1:
            raise Mistake(f"{text!r} could mean {' or '.join(map(repr, alike))}; quote the one that you mean")
        if not alike:
            raise Mistake(f"this can match no case: {unknown(axis, text, labels)}")
        return alike[0]

    def _selection(self, selector: Mapping[str, Any]) -> Selection:
        selection = {}
        for axis, values in selector.items():
            with _at(axis):
                if axis not in self._axes:
                    raise Mistake(f"this can match no case: {unknown('axis', axis, self._axes)}")
                labels = set()
                for number, value in enumerate(as_list(values)):
                    with _at(number):
                        labels.update(self._custom if self._is_custom(axis, value) else [self._known(axis, value)])
                selection[axis] = frozenset(labels)
        return selection

    def _without_excluded(self, rows: list[dict[str, str]]) -> list[dict[str, str]]:
        index = Selections(rows)
        for number, selector in enumerate(self._file.exclude):
            with _at("exclude", number):
                if not selector:
                    raise Mistake("an 'exclude' entry with no keys would remove every case")
                if not index.add(number, self._selection(selector)) and not self._awaits_a_device(selector):
                    raise Mistake("this 'exclude' can match no case")
        return [row for row in rows if next(index.matching(row), None) is None]

    def _include(self, cases: dict[str, Case], entry: Mapping[str, Any]) -> None:
        inline = {key: value for key, value in entry.items() if self._is_setting(key, value)}
        own = Settings.model_validate(inline).given() if inline else None
        choices: dict[str, list[str]] = {}
        for axis, values in entry.items():
            if axis not in inline:
                with _at(axis):
                    if values == []:
                        raise Mistake(f"{axis!r} has no values")
                    meant = (each for value in as_list(values) for each in self._meant(axis, value))
                    choices[axis] = [self._declare(axis, value) for value in meant]
        choices = self._implied | choices
        if "device" not in choices:
            raise Mistake("an included case needs 'device'")
        self._count = self._within_limit(self._count + math.prod(map(len, choices.values())))
        order = [axis for axis in self._axes if axis in choices]
        for labels in itertools.product(*(choices[axis] for axis in order)):
            self._add(cases, dict(zip(order, labels, strict=True)), own)

    def _is_setting(self, key: str, value: Any) -> bool:
        """`workload` is both an axis and a block of settings, and only the block is a mapping."""
        if key == "workload" and key not in self._variants and value is not None:
            return isinstance(value, dict)
        return key in _INLINE and key not in self._axes

    def _add(self, cases: dict[str, Case], row: dict[str, str], own: dict[str, Any] | None) -> None:
        case = Case(self._matrix, case_id(row), row, own)
        earlier = cases.setdefault(case.id, case)
        if (earlier.axes, earlier.own) != (row, own):
            raise Mistake(f"the case {case.id} is already in the matrix with other settings; exclude that one")


def _fold(text: str) -> str | bool:
    return BOOLEANS.get(text.lower(), text.lower())
