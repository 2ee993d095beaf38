"""Refuses a case whose id would be untrue, because one of its labels is overridden.

With `dtype: [float16]` on one axis and a variant that sets `dtype: bfloat16` on another, only one of the two can run,
but the id would name both.

A *case* is one test. It has one *label*, the name of a value, on each axis of its matrix file. The case's id is made of
its labels. A *variant* is a named group of settings that is one value of an axis.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from harness.matrix.cases.case import SETTINGS_IN_ID, Case, Matrix
from harness.matrix.schema.arguments import requested_modes
from harness.matrix.schema.mistakes import MistakeCollector
from harness.matrix.vocabulary import AUTO, MODE_AXES, backend_name
from harness.matrix.yaml_file.source import Location, Mistake

_Values = dict[tuple[str, ...], Any]
"""Settings by their full path, such as `("engine", "dtype")`."""

_A_MAPPING: Any = {}
"""Stands for any nested mapping. Two mappings merge, so they conflict only in their entries."""


def check(matrix: Matrix, collector: MistakeCollector) -> None:
    """Report each setting that has two different values within one case, once for each pair of labels."""
    values = {
        axis: {label: _values_of_label(axis, label, settings) for label, settings in labels.items()}
        for axis, labels in matrix.axes.items()
    }
    overlapping = _axes_that_share_a_setting(values)
    reported = set()
    for case in matrix.cases:
        if not overlapping and not case.included_settings:
            continue
        axes = [axis for axis in (values if case.included_settings else overlapping) if axis in case.axes]
        for location, message in _conflicts(case, {axis: values[axis][case.axes[axis]] for axis in axes}):
            if message not in reported:
                reported.add(message)
                collector.add(Mistake(message), *location)


def _axes_that_share_a_setting(values: Mapping[str, Mapping[str, _Values]]) -> list[str]:
    """Return the axes that give a setting which another axis gives too. Only these can conflict with each other."""
    axes_by_path = defaultdict(set)
    paths_with_values = set()
    for axis, labels in values.items():
        for settings in labels.values():
            for path, value in settings.items():
                axes_by_path[path].add(axis)
                if value is not _A_MAPPING:
                    paths_with_values.add(path)
    shared = {axis for path in paths_with_values if len(axes_by_path[path]) > 1 for axis in axes_by_path[path]}
    return [axis for axis in values if axis in shared]


def _conflicts(case: Case, values_by_axis: Mapping[str, _Values]) -> Iterator[tuple[Location, str]]:
    included = _values(case.included_settings or {})
    first_given: dict[tuple[str, ...], tuple[str, Any]] = {}
    for axis, values in values_by_axis.items():
        label = f"{axis}={case.axes[axis]}"
        is_variant = isinstance(case.matrix.file.axes.get(axis), dict)
        for path, value in values.items():
            if path in included and included[path] != value:
                # An `include` entry may adjust a variant that it names, since a variant's label is only a name.
                if not is_variant:
                    message = _message(path, label, value, "this 'include' entry", included[path])
                    yield ("include", case.include_index or 0, *path), f"{message}; remove one of the two"
                continue
            other_label, other_value = first_given.setdefault(path, (label, value))
            if other_value != value:
                message = _message(path, other_label, other_value, label, value)
                location: Location = ("axes", axis, case.axes[axis], *path)
                if case.include_index is not None:
                    location = ("include", case.include_index)
                yield location, f"{message}; set it on one axis only, or leave this combination out with 'exclude'"


def _message(path: tuple[str, ...], first: str, first_value: Any, second: str, second_value: Any) -> str:
    setting = ".".join(path)
    return (
        f"{first} sets {setting} to {_shown(first_value)} and {second} sets it to {_shown(second_value)}, "
        "so the case's id would name something that did not run"
    )


def _shown(value: Any) -> str:
    return "a mapping" if value is _A_MAPPING else repr(value)


def _values_of_label(axis: str, label: str, settings: Mapping[str, Any]) -> _Values:
    values = _values(settings)
    if axis in MODE_AXES and label != AUTO:
        values[axis,] = backend_name(label) if axis == "backend" else label
    return values


def _values(settings: Mapping[str, Any]) -> _Values:
    """Return the settings that decide what runs. A backend or mode in `engine` also appears under its axis's name."""
    values = dict(_flattened({key: settings[key] for key in settings if key in SETTINGS_IN_ID}, ()))
    for axis, mode in requested_modes(settings.get("engine", {})).items():
        values[axis,] = backend_name(mode) if axis == "backend" else mode
    return values


def _flattened(mapping: Mapping[str, Any], parent_keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in mapping.items():
        if isinstance(value, dict):
            yield (*parent_keys, key), _A_MAPPING
            yield from _flattened(value, (*parent_keys, key))
        else:
            yield (*parent_keys, key), value
