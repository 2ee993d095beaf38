"""A matrix's axes: each label with the settings that it brings, and the labels that a selector means."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from harness.masking.labels import HiddenLabels, mask_of_matrix
from harness.matrix.cases.case import Matrix
from harness.matrix.cases.selection import Selection
from harness.matrix.schema.arguments import is_known
from harness.matrix.schema.block import as_list, as_text
from harness.matrix.schema.labels import OWN_AXES, check_axis_name, label
from harness.matrix.schema.mistakes import ERRORS, Collector
from harness.matrix.schema.settings import Settings
from harness.matrix.vocabulary import AUTO, CUSTOM, DEVICES, MODE_AXES, PRESETS, device_name, unknown
from harness.matrix.yaml_file.scalars import BOOLEANS
from harness.matrix.yaml_file.source import Mistake, Place


class Axes:
    """Fills in `matrix.axes`. A mistake is noted, and what it spoils is left out without further complaint."""

    def __init__(self, matrix: Matrix, devices: set[str], collector: Collector) -> None:
        self._labels = matrix.axes
        self._typed = matrix.file.axes
        self._devices = devices
        self._custom = sorted(devices.difference(DEVICES))
        self._collector = collector
        self._alike: dict[tuple[str, str | bool], list[str]] = defaultdict(list)
        self._hidden = HiddenLabels(mask_of_matrix(matrix.file.without_rules()))
        self._understood: dict[tuple[str, str], frozenset[str]] = {}
        self._misnamed = False
        self._spoilt: set[str] = set()
        self.variants = {axis for axis, values in matrix.file.axes.items() if isinstance(values, dict)}

    @property
    def are_whole(self) -> bool:
        return not self._spoilt

    def read(self, axis: str, values: list[Any] | dict[str, Settings]) -> None:
        """One entry of `axes`."""
        place = "axes", axis
        self._labels[axis] = {}
        if isinstance(values, list):
            self._read_list(axis, [] if values == [None] else values, place)
        elif not values:
            self._spoil(axis, f"the axis {axis!r} has no values", place)
        elif axis in ("device", *MODE_AXES):
            self._spoil(axis, f"{axis!r} takes a list; give labelled variants an axis of their own", place)
        elif not axis.isidentifier():
            self._spoil(axis, f"an axis's name has only letters, digits and '_', unlike {axis!r}", place)
        else:
            for text, variant in values.items():
                self._add(axis, self._shown(axis, text), variant.given())

    def _read_list(self, axis: str, values: list[Any], place: Place) -> None:
        first: dict[str, int] = {}
        for number, text in self.declare(axis, values, place):
            if not self._is_custom(axis, values[number]) and first.setdefault(text, number) != number:
                self._collector.note(Mistake(f"the axis {axis!r} has {text!r} twice"), *place, number)
        if not self._labels[axis] and axis not in self._spoilt:
            self._spoil(axis, f"{CUSTOM!r} stands for no device here: none is declared or installed", place)

    def declare(self, axis: str, values: list[Any], place: Place) -> list[tuple[int, str]]:
        """Add values to a list axis, or find the variants that they name. Each label has its value's position."""
        try:
            if axis not in self.variants and not is_known(axis):
                check_axis_name(axis)
        except Mistake as mistake:
            self._misnamed = True
            self._spoil(axis, mistake, place)
            return []
        if not values:
            self._spoil(axis, f"the axis {axis!r} has no values", place)
        find = self._known if axis in self.variants else self._declare
        labels: list[tuple[int, str | None]] = []
        for number, value in enumerate(values):
            try:
                labels += [(number, find(axis, each)) for each in self._meant(axis, value)]
            except ERRORS as error:
                self._spoil(axis, error, (*place, number))
        return [(number, text) for number, text in labels if text is not None]

    def require_a_device(self) -> None:
        if "device" not in self._labels and not self._misnamed:
            self._spoil("device", "'axes' needs 'device', such as 'device: [cpu]'", ("axes",))

    def selection(self, selector: Mapping[str, Any], place: Place) -> Selection | None:
        """None if some of it cannot be understood."""
        selection = {}
        for axis, values in selector.items():
            if axis not in self._labels:
                if not self._may_lack_labels(axis):
                    mistake = Mistake(f"this can match no case: {unknown('axis', axis, self._labels)}")
                    self._collector.note(mistake, *place, axis)
                continue
            # Rules name the same few labels again and again.
            if (typed := (axis, repr(values))) not in self._understood:
                self._understand(typed, axis, values, place)
            if (labels := self._understood.get(typed)) is not None:
                selection[axis] = labels
        return selection if len(selection) == len(selector) else None

    def _understand(self, typed: tuple[str, str], axis: str, values: Any, place: Place) -> None:
        labels: list[str | None] = []
        for number, value in enumerate(as_list(values)):
            try:
                labels += self._custom if self._is_custom(axis, value) else [self._known(axis, value)]
            except Mistake as mistake:
                labels.append(None)
                self._collector.note(mistake, *place, axis, number)
        if None not in labels:
            self._understood[typed] = frozenset(text for text in labels if text is not None)

    def awaits_a_device(self, selector: Mapping[str, Any]) -> bool:
        """Whether it may match nothing only because this machine has no device of someone's own."""
        return not self._custom and any(self._is_custom("device", value) for value in as_list(selector.get("device")))

    def _meant(self, axis: str, value: Any) -> list[Any]:
        return self._custom if self._is_custom(axis, value) else [value]

    def _is_custom(self, axis: str, value: Any) -> bool:
        """A device that is really called so keeps its name."""
        return axis == "device" and device_name(str(value)) == CUSTOM and CUSTOM not in self._devices

    def _may_lack_labels(self, axis: str) -> bool:
        """Some of them were mistakes, or its name in `axes` may have been one."""
        return axis in self._spoilt or (self._misnamed and axis not in self._typed)

    def _spoil(self, axis: str, error: ValueError | str, place: Place) -> None:
        self._spoilt.add(axis)
        self._collector.note(Mistake(error) if isinstance(error, str) else error, *place)

    def _declare(self, axis: str, value: Any) -> str:
        text = label(axis, value)
        if axis == "device" and text not in self._devices:
            raise Mistake(unknown("device", text, self._devices) + " A new one goes under 'devices'.")
        shown = self._shown(axis, text)
        if shown not in self._labels.get(axis, ()):
            self._add(axis, shown, _layer(axis, text, value))
        return shown

    def _shown(self, axis: str, text: str) -> str:
        """A label without its secrets. Those from a fixed list have none."""
        if axis in self.variants or axis == "model":
            return self._hidden.of_word(axis, text)
        return text if axis in OWN_AXES else self._hidden.of_value(axis, text)

    def _add(self, axis: str, text: str, layer: dict[str, Any]) -> None:
        self._labels.setdefault(axis, {})[text] = layer
        self._alike[axis, _fold(text)].append(text)

    def _known(self, axis: str, value: Any) -> str | None:
        """The label on `axis` that `value` means. None if that may be one which was itself a mistake."""
        labels = self._labels.get(axis, {})
        text = self._shown(axis, str(as_text(value)) if axis in self.variants else label(axis, value))
        if text in labels or (axis in MODE_AXES and text == AUTO):
            return text
        alike = self._alike.get((axis, _fold(text)), [])
        if len(alike) > 1:
            raise Mistake(f"{text!r} could mean {' or '.join(map(repr, alike))}; quote the one that you mean")
        if not alike and not self._may_lack_labels(axis):
            raise Mistake(f"this can match no case: {unknown(axis, text, labels)}")
        return alike[0] if alike else None


def _layer(axis: str, text: str, value: Any) -> dict[str, Any]:
    if axis == "backend" and text in PRESETS:
        return PRESETS[text].settings
    if axis in ("model", "entrypoint"):
        return {axis: text}
    if axis == "workload":
        return {"workload": {"run": [text]}}
    return {} if axis in OWN_AXES else Settings(engine={axis: value}).given()


def _fold(text: str) -> str | bool:
    return BOOLEANS.get(text.lower(), text.lower())
