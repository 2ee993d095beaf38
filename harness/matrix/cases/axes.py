"""Reads a matrix's axes into labels and their settings, and finds the labels that a `when` or an `exclude` names.

A *case* is one test, with one value from each axis. A *label* is such a value's name in ids and results. A *selector*
picks cases by their labels: it is an `exclude` entry, or the `when` of a rule under `expect`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from harness.masking.labels import HiddenLabels, mask_of_matrix
from harness.matrix.cases.case import Matrix
from harness.matrix.cases.selection import Selection
from harness.matrix.schema.arguments import is_vllm_option
from harness.matrix.schema.block import as_list, as_text
from harness.matrix.schema.labels import BUILT_IN_AXES, check_axis_name, label
from harness.matrix.schema.mistakes import MISTAKE_ERRORS, MistakeCollector
from harness.matrix.schema.settings import Settings
from harness.matrix.vocabulary import AUTO, CUSTOM, DEVICES, MODE_AXES, PRESETS, device_name, unknown
from harness.matrix.yaml_file.scalars import BOOLEANS
from harness.matrix.yaml_file.source import Location, Mistake


class AxisReader:
    """Fills in `matrix.axes`.

    An axis is either a list of values, or a mapping of variants in which each label names a group of settings. A value
    that is a mistake is recorded and left out. A rule that names an unknown label of that axis is then not reported,
    since the rule may mean the value that was left out.
    """

    def __init__(self, matrix: Matrix, devices: set[str], collector: MistakeCollector) -> None:
        self._labels = matrix.axes
        self._axes_in_file = matrix.file.axes
        self._devices = devices
        self._custom_devices = sorted(devices.difference(DEVICES))
        self._collector = collector
        self._labels_by_loose_spelling: dict[tuple[str, str | bool], list[str]] = defaultdict(list)
        # This replaces a secret in a label, such as a token, by a placeholder.
        self._hidden = HiddenLabels(mask_of_matrix(matrix.file.without_rules()))
        self._selector_cache: dict[tuple[str, str], frozenset[str]] = {}
        self._has_misspelt_axis = False
        self._axes_with_mistakes: set[str] = set()
        self.variant_axes = {axis for axis, values in matrix.file.axes.items() if isinstance(values, dict)}

    @property
    def have_no_mistakes(self) -> bool:
        return not self._axes_with_mistakes

    def read(self, axis: str, values: list[Any] | dict[str, Settings]) -> None:
        """Read one entry of the file's `axes`."""
        location = "axes", axis
        self._labels[axis] = {}
        if isinstance(values, list):
            self._read_list(axis, [] if values == [None] else values, location)
        elif not values:
            self._report(axis, f"the axis {axis!r} has no values", location)
        elif axis in ("device", *MODE_AXES):
            self._report(axis, f"{axis!r} takes a list; give labelled variants an axis of their own", location)
        elif not axis.isidentifier():
            self._report(axis, f"an axis's name has only letters, digits and '_', unlike {axis!r}", location)
        elif _is_meant_as_a_list(axis, values):
            message = f"these variants set nothing, so no case would get its {axis}; write [{', '.join(values)}]"
            self._report(axis, message, location)
        else:
            for text, variant in values.items():
                self._add(axis, self._without_secrets(axis, text), variant.as_written())

    def _read_list(self, axis: str, values: list[Any], location: Location) -> None:
        first_position: dict[str, int] = {}
        for number, text in self.declare(axis, values, location):
            if not self._is_custom(axis, values[number]) and first_position.setdefault(text, number) != number:
                self._collector.add(Mistake(f"the axis {axis!r} has {text!r} twice"), *location, number)
        if not self._labels[axis] and axis not in self._axes_with_mistakes:
            self._report(axis, f"{CUSTOM!r} stands for no device here: none is declared or installed", location)

    def declare(self, axis: str, values: list[Any], location: Location) -> list[tuple[int, str]]:
        """Add `values` to a list axis, or look them up on an axis of variants.

        Returns each label with the position of its value in `values`. The device `custom` may give several labels.
        """
        try:
            if axis not in self.variant_axes and not is_vllm_option(axis):
                check_axis_name(axis)
        except Mistake as mistake:
            self._has_misspelt_axis = True
            self._report(axis, mistake, location)
            return []
        if not values:
            self._report(axis, f"the axis {axis!r} has no values", location)
        label_for = self._existing_label if axis in self.variant_axes else self._add_value
        labels: list[tuple[int, str | None]] = []
        for number, value in enumerate(values):
            meant = self._custom_devices if self._is_custom(axis, value) else [value]
            try:
                labels += [(number, label_for(axis, each)) for each in meant]
            except MISTAKE_ERRORS as error:
                self._report(axis, error, (*location, number))
        return [(number, text) for number, text in labels if text is not None]

    def require_a_device(self) -> None:
        if "device" not in self._labels and not self._has_misspelt_axis:
            self._report("device", "'axes' needs 'device', such as 'device: [cpu]'", ("axes",))

    def selection(self, selector: Mapping[str, Any], location: Location) -> Selection | None:
        """Return the labels that a `when` or an `exclude` entry names, or None if it names an unknown axis or label."""
        selection = {}
        for axis, values in selector.items():
            if axis not in self._labels:
                if not self._may_lack_labels(axis):
                    mistake = Mistake(f"this can match no case: {unknown('axis', axis, self._labels)}")
                    self._collector.add(mistake, *location, axis)
            elif (labels := self._selected_labels(axis, values, location)) is not None:
                selection[axis] = labels
        return selection if len(selection) == len(selector) else None

    def _selected_labels(self, axis: str, values: Any, location: Location) -> frozenset[str] | None:
        cache_key = axis, repr(values)  # Thousands of rules may name the same few labels.
        if cache_key in self._selector_cache:
            return self._selector_cache[cache_key]
        labels: list[str | None] = []
        for number, value in enumerate(as_list(values)):
            try:
                labels += self._custom_devices if self._is_custom(axis, value) else [self._existing_label(axis, value)]
            except Mistake as mistake:
                labels.append(None)
                self._collector.add(mistake, *location, axis, number)
        if None in labels:
            return None
        self._selector_cache[cache_key] = frozenset(text for text in labels if text is not None)
        return self._selector_cache[cache_key]

    def names_absent_custom_device(self, selector: Mapping[str, Any]) -> bool:
        """Whether the selector names the device `custom`, and no custom device is declared or installed here."""
        devices = as_list(selector.get("device"))
        return not self._custom_devices and any(self._is_custom("device", value) for value in devices)

    def _is_custom(self, axis: str, value: Any) -> bool:
        """Whether the value is `custom`, which means all devices that are not built in, unless one has that name."""
        return axis == "device" and device_name(str(value)) == CUSTOM and CUSTOM not in self._devices

    def _may_lack_labels(self, axis: str) -> bool:
        """Whether a mistake that is already recorded may have cost this axis a label, or the whole axis."""
        return axis in self._axes_with_mistakes or (self._has_misspelt_axis and axis not in self._axes_in_file)

    def _report(self, axis: str, error: ValueError | str, location: Location) -> None:
        self._axes_with_mistakes.add(axis)
        self._collector.add(Mistake(error) if isinstance(error, str) else error, *location)

    def _add_value(self, axis: str, value: Any) -> str:
        """Add a value to a list axis, unless the axis has it already, and return its label."""
        text = label(axis, value)
        if axis == "device" and text not in self._devices:
            raise Mistake(unknown("device", text, self._devices) + " A new one goes under 'devices'.")
        shown = self._without_secrets(axis, text)
        if shown not in self._labels.get(axis, ()):
            self._add(axis, shown, _settings_of_value(axis, text, value))
        return shown

    def _without_secrets(self, axis: str, text: str) -> str:
        """Return a label with its secrets masked. A label that the harness defines, such as a mode, has none."""
        if axis in self.variant_axes or axis == "model":
            return self._hidden.of_text(axis, text)
        return text if axis in BUILT_IN_AXES else self._hidden.of_value(axis, text)

    def _add(self, axis: str, text: str, settings: dict[str, Any]) -> None:
        self._labels.setdefault(axis, {})[text] = settings
        self._labels_by_loose_spelling[axis, _loose_spelling(text)].append(text)

    def _existing_label(self, axis: str, value: Any) -> str | None:
        """Return the label that `value` names, or raise `Mistake`. Return None if a mistake may have removed it."""
        labels = self._labels.get(axis, {})
        text = self._without_secrets(axis, str(as_text(value)) if axis in self.variant_axes else label(axis, value))
        if text in labels or (axis in MODE_AXES and text == AUTO):
            return text
        similar = self._labels_by_loose_spelling.get((axis, _loose_spelling(text)), [])
        if len(similar) > 1:
            raise Mistake(f"{text!r} could mean {' or '.join(map(repr, similar))}; quote the one that you mean")
        if not similar and not self._may_lack_labels(axis):
            raise Mistake(f"this can match no case: {unknown(axis, text, labels)}")
        return similar[0] if similar else None


def _is_meant_as_a_list(axis: str, variants: Mapping[str, Settings]) -> bool:
    """Whether variants are a list in the wrong brackets, as in `dtype: {float16, bfloat16}`."""
    if any(variant.model_fields_set for variant in variants.values()):
        return False
    if not (is_vllm_option(axis) or axis in BUILT_IN_AXES):
        return False
    try:
        return all(label(axis, text) for text in variants)
    except Mistake:
        return False


def _settings_of_value(axis: str, text: str, value: Any) -> dict[str, Any]:
    """Return the settings that one value of a list axis gives. `text` is its label."""
    if axis == "backend" and text in PRESETS:  # A short name, such as `FA2`, that brings settings with it.
        return PRESETS[text].settings
    if axis in ("model", "entrypoint"):
        return {axis: text}
    if axis == "workload":
        return {"workload": {"run": [text]}}
    return {} if axis in BUILT_IN_AXES else Settings.model_validate({"engine": {axis: value}}).as_written()


def _loose_spelling(text: str) -> str | bool:
    """A selector may name a label in any letter case, and may write `on` for `true`."""
    return BOOLEANS.get(text.lower(), text.lower())
