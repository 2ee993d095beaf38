"""Says which symbol and file an import failed on, in the same words for `doctor` and for a run."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

Link = dict[str, Any]
"""One error of a chain, as `child.notes` describes it."""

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


def missing(link: Link) -> tuple[str, str] | None:
    """The module that an error found wanting, and the symbol, which is empty if the module itself is absent."""
    if {"ImportError", "AttributeError"} & {link["type"], *link["bases"]}:
        for pattern in _MISSING:
            if found := pattern.search(link["message"]):
                return found["module"], found["symbol"]
    return None


def is_drift(link: Link) -> bool:
    """Whether the error is for something that this vLLM does not have."""
    wanted = missing(link)
    return wanted is not None and wanted[0].partition(".")[0] == "vllm"


def finding(link: Link) -> str:
    frames = _outside_vllm(link)
    place = f"{frames[-1].file}:{frames[-1].line}" if frames else ""
    if not (wanted := missing(link)):
        return f"{place} fails to load: {link['message']}" if place else str(link["message"])
    what = f"{wanted[1]} from {wanted[0]}" if wanted[1] else f"the module {wanted[0]}"
    whose = "vLLM" if is_drift(link) else "environment"
    return f"{place} needs {what}, which this {whose} does not have" if place else f"this {whose} lacks {what}"


def broken_plugin(link: Link) -> bool:
    """Whether an engine's error came from loading a plugin's module, and so says nothing of the case."""
    frames, outside = _frames(link), _outside_vllm(link)
    if outside and is_drift(link):
        return True
    # vLLM loads a platform, a worker and a backend by name, through this function.
    loading = next((n for n, frame in enumerate(frames) if frame.function == "resolve_obj_by_qualname"), None)
    if loading is None:
        return False
    if inner := frames[loading + 1 :]:
        return inner[0].function == "<module>" and inner[0] in outside
    return missing(link) is not None and not is_drift(link)


def _frames(link: Link) -> list[Frame]:
    frames = map(Frame._make, re.findall(r'File "([^"]+)", line (\d+), in (\S+)', link["traceback"]))
    return [frame for frame in frames if not _MACHINERY.search(frame.file)]


def _outside_vllm(link: Link) -> list[Frame]:
    """The frames that are not vLLM's. If vLLM itself raised, only those of modules being imported."""
    frames = _frames(link)
    roots = (found[1] for frame in frames if (found := _VLLM_FILE.match(frame.file)))
    # A plugin may have a folder named `vllm` of its own.
    root = next((root for root in roots if not re.search(r"/vllm_\w+/vllm/$", root)), None)
    foreign = [frame for frame in frames if not (root and frame.file.startswith(root))]
    # vLLM's lazy modules raise from their own `__getattr__`.
    while frames and frames[-1] not in foreign and frames[-1].function == "__getattr__":
        frames.pop()
    return foreign if frames and frames[-1] in foreign else [f for f in foreign if f.function == "<module>"]
