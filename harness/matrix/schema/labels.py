"""Converts the values of an axis into labels, the one spelling that ids and results use, and finds misspelt names.

An *axis* is one dimension of a test matrix, such as `dtype`. A *list axis* has plain values, and not named groups of
settings (*variants*). `PRESETS` are short names for attention backends, such as `FA2`, and `AUTO` leaves a choice to
vLLM. A `Mistake` is an error in the user's matrix file.
"""

from __future__ import annotations

import functools
import re
from typing import Any

from harness.matrix.schema.block import as_text, chosen_name
from harness.matrix.schema.vllm_names import BACKENDS, ENGINE_ARGUMENTS
from harness.matrix.schema.workloads import workload_name
from harness.matrix.vocabulary import (
    AUTO,
    COMPILATION_LEVELS,
    COMPILATION_MODES,
    CUDAGRAPH_MODES,
    ENTRYPOINTS,
    MODE_AXES,
    PRESETS,
    device_name,
    nearest,
    unknown,
)
from harness.matrix.yaml_file.source import Mistake

BUILT_IN_AXES = ("device", "model", "workload", "entrypoint", *MODE_AXES)
"""The axes that the harness defines. Any other list axis sets the engine argument of its name."""
BACKEND_LABELS = (AUTO, *PRESETS, *sorted(BACKENDS))

_PRESETS_BY_UPPER_CASE = {name.upper(): name for name in PRESETS}
_COMPILATION_SPELLINGS = {
    spelling: mode
    for number, mode in enumerate(COMPILATION_MODES)
    for spelling in (mode, COMPILATION_LEVELS[number], str(number))
}


def label(axis: str, value: Any) -> str:
    """Return the label for one value of a list axis. Raises `Mistake` if the axis cannot have that value."""
    if isinstance(value, (dict, list)):
        raise Mistake(f"a value of {axis!r} must be a word or a number; give others as labelled variants")
    if value is None and axis in BUILT_IN_AXES:
        raise Mistake(f"an empty value for {axis!r}" + (f"; write NONE or {AUTO}" if axis.endswith("_mode") else ""))
    text: str = "null" if value is None else as_text(value)
    if axis == "device":
        return device_name(text)
    if axis == "workload":
        return workload_name(text)
    if axis == "entrypoint":
        return chosen_name(axis, text, ENTRYPOINTS)
    if axis in MODE_AXES:
        return mode_name(axis, text)
    return text.lower() if axis.endswith("dtype") else text


@functools.lru_cache(maxsize=1024)
def mode_name(axis: str, text: str) -> str:
    """Return the label of a backend, graph mode or compile mode. An old name or a number gives the current name."""
    name = text.strip().upper()
    if name == AUTO.upper():
        return AUTO
    if axis == "backend":
        return _backend(text, name)
    if axis == "compilation_mode" and name in _COMPILATION_SPELLINGS:
        return _COMPILATION_SPELLINGS[name]
    if axis == "cudagraph_mode" and name in CUDAGRAPH_MODES:
        return name
    raise Mistake(unknown(axis, text, CUDAGRAPH_MODES if axis == "cudagraph_mode" else COMPILATION_MODES))


def _backend(text: str, name: str) -> str:
    """A vendor may add backends, so an unknown name is refused only if it looks like a misspelling of one in vLLM."""
    if name in _PRESETS_BY_UPPER_CASE:
        return _PRESETS_BY_UPPER_CASE[name]
    if name not in BACKENDS and (nearest(name, BACKEND_LABELS, cutoff=0.85) or not re.fullmatch(r"\w+", name)):
        raise Mistake(unknown("backend", text, BACKEND_LABELS))
    return name


@functools.lru_cache(maxsize=1024)
def check_axis_name(name: str) -> None:
    """Raise `Mistake` if the name of a list axis looks like a misspelt built-in axis or engine argument."""
    known = [*BUILT_IN_AXES, *sorted(ENGINE_ARGUMENTS)]
    if name not in known and (nearest(name, known, cutoff=0.8) or not name.isidentifier()):
        raise Mistake(unknown("axis", name, known))


@functools.lru_cache(maxsize=1024)
def check_argument_name(name: str) -> None:
    """Raise `Mistake` if a key under `engine` looks like a misspelt argument, or is the name of an axis."""
    if name in MODE_AXES:
        raise Mistake(f"{name!r} does not go under 'engine'; make it an axis")
    if name not in ENGINE_ARGUMENTS and nearest(name, ENGINE_ARGUMENTS, cutoff=0.9):
        raise Mistake(unknown("engine argument", name, ENGINE_ARGUMENTS))
