"""Explains a failed import by the name that is missing and the file that needs it.

The usual cause is a plugin that was written for another version of vLLM. `vllm-matrix doctor` and a run both use this
module, so that they give the same message.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from harness.child.protocol.common import Error

_MISSING = (
    re.compile(r"cannot import name '(?P<symbol>\w+)' from '(?P<module>[\w.]+)'"),
    re.compile(r"^module '(?P<module>[\w.]+)' has no attribute '(?P<symbol>\w+)'"),
    re.compile(r"No attribute named '(?P<symbol>\w+)' exists in (?P<module>[\w.]*\w)"),
    re.compile(r"No module named '(?P<module>[\w.]+)'(?P<symbol>)"),
)
_IMPORT_SYSTEM_OR_HARNESS = re.compile(r"^<frozen |/importlib/|/pkgutil\.py$|/vllm_matrix_child/")
# The first group is the folder of the vLLM package.
_VLLM_FILE = re.compile(r"(.*/vllm/)(utils|plugins|platforms|engine|entrypoints|executor|v1)\b")


class Frame(NamedTuple):
    file: str
    line: str
    function: str


def missing(error: Error) -> tuple[str, str] | None:
    """Return the module and the name that an import error is about, or None for any other error.

    The name is empty if the module itself is missing.
    """
    if {"ImportError", "AttributeError"} & {error.type, *error.bases}:
        for pattern in _MISSING:
            if found := pattern.search(error.message):
                return found["module"], found["symbol"]
    return None


def is_missing_from_vllm(error: Error) -> bool:
    """Whether the error is about a module or name that the installed vLLM does not have."""
    absent = missing(error)
    return absent is not None and absent[0].partition(".")[0] == "vllm"


def describe(error: Error) -> str:
    """Return a message that says which file failed to load, and what it needs."""
    frames = _outside_vllm(error)
    place = f"{frames[-1].file}:{frames[-1].line}" if frames else ""
    if not (absent := missing(error)):
        return f"{place} fails to load: {error.message}" if place else error.message
    what = f"{absent[1]} from {absent[0]}" if absent[1] else f"the module {absent[0]}"
    whose = "vLLM" if is_missing_from_vllm(error) else "environment"
    return f"{place} needs {what}, which this {whose} does not have" if place else f"this {whose} lacks {what}"


def broken_plugin(error: Error) -> bool:
    """Whether an engine's error came from loading a plugin's module. Then nothing was really tested."""
    frames, outside = _frames(error), _outside_vllm(error)
    if outside and is_missing_from_vllm(error):
        return True
    # vLLM loads a platform, a worker and a backend by name, through this function.
    loading = next((n for n, frame in enumerate(frames) if frame.function == "resolve_obj_by_qualname"), None)
    if loading is None:
        return False
    if inner := frames[loading + 1 :]:
        return inner[0].function == "<module>" and inner[0] in outside
    return missing(error) is not None and not is_missing_from_vllm(error)


def _frames(error: Error) -> list[Frame]:
    """Return the traceback's frames, without those of Python's import system and of the harness."""
    frames = map(Frame._make, re.findall(r'File "([^"]+)", line (\d+), in (\S+)', error.traceback))
    return [frame for frame in frames if not _IMPORT_SYSTEM_OR_HARNESS.search(frame.file)]


def _outside_vllm(error: Error) -> list[Frame]:
    """Return the frames that are not in vLLM's own files.

    If vLLM itself raised the error, only frames that are importing a module are returned.
    """
    frames = _frames(error)
    roots = (found[1] for frame in frames if (found := _VLLM_FILE.match(frame.file)))
    # A plugin may have a subfolder named `vllm` too.
    root = next((root for root in roots if not re.search(r"/vllm_\w+/vllm/$", root)), None)
    foreign = [frame for frame in frames if not (root and frame.file.startswith(root))]
    # vLLM's lazy modules raise from their own `__getattr__`.
    while frames and frames[-1] not in foreign and frames[-1].function == "__getattr__":
        frames.pop()
    return foreign if frames and frames[-1] in foreign else [f for f in foreign if f.function == "<module>"]
