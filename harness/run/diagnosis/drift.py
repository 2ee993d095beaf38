"""Says which symbol and file an import failed on, in the same words for `doctor` and for a run."""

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
_MACHINERY = re.compile(r"^<frozen |/importlib/|/pkgutil\.py$|/vllm_matrix_child/")
_VLLM_FILE = re.compile(r"(.*/vllm/)(utils|plugins|platforms|engine|entrypoints|executor|v1)\b")


class Frame(NamedTuple):
    file: str
    line: str
    function: str


def missing(error: Error) -> tuple[str, str] | None:
    """The module that an error found wanting, and the symbol, which is empty if the module itself is absent."""
    if {"ImportError", "AttributeError"} & {error.type, *error.bases}:
        for pattern in _MISSING:
            if found := pattern.search(error.message):
                return found["module"], found["symbol"]
    return None


def is_drift(error: Error) -> bool:
    """Whether the error is for something that this vLLM does not have."""
    wanted = missing(error)
    return wanted is not None and wanted[0].partition(".")[0] == "vllm"


def finding(error: Error) -> str:
    frames = _outside_vllm(error)
    place = f"{frames[-1].file}:{frames[-1].line}" if frames else ""
    if not (wanted := missing(error)):
        return f"{place} fails to load: {error.message}" if place else error.message
    what = f"{wanted[1]} from {wanted[0]}" if wanted[1] else f"the module {wanted[0]}"
    whose = "vLLM" if is_drift(error) else "environment"
    return f"{place} needs {what}, which this {whose} does not have" if place else f"this {whose} lacks {what}"


def broken_plugin(error: Error) -> bool:
    """Whether an engine's error came from loading a plugin's module, and so says nothing of the case."""
    frames, outside = _frames(error), _outside_vllm(error)
    if outside and is_drift(error):
        return True
    # vLLM loads a platform, a worker and a backend by name, through this function.
    loading = next((n for n, frame in enumerate(frames) if frame.function == "resolve_obj_by_qualname"), None)
    if loading is None:
        return False
    if inner := frames[loading + 1 :]:
        return inner[0].function == "<module>" and inner[0] in outside
    return missing(error) is not None and not is_drift(error)


def _frames(error: Error) -> list[Frame]:
    frames = map(Frame._make, re.findall(r'File "([^"]+)", line (\d+), in (\S+)', error.traceback))
    return [frame for frame in frames if not _MACHINERY.search(frame.file)]


def _outside_vllm(error: Error) -> list[Frame]:
    """The frames that are not vLLM's. If vLLM itself raised, only those of modules being imported."""
    frames = _frames(error)
    roots = (found[1] for frame in frames if (found := _VLLM_FILE.match(frame.file)))
    # A plugin may have a folder named `vllm` of its own.
    root = next((root for root in roots if not re.search(r"/vllm_\w+/vllm/$", root)), None)
    foreign = [frame for frame in frames if not (root and frame.file.startswith(root))]
    # vLLM's lazy modules raise from their own `__getattr__`.
    while frames and frames[-1] not in foreign and frames[-1].function == "__getattr__":
        frames.pop()
    return foreign if frames and frames[-1] in foreign else [f for f in foreign if f.function == "<module>"]
