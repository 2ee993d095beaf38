"""A case's settings as a list of those that could be plainer, and the search for the ones that matter."""

from __future__ import annotations

import copy
import functools
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from harness.matrix.vocabulary import AUTO
from harness.results.record import CaseResult
from harness.triage.sameness import Likeness, likeness
from harness.triage.subject import Document, without_secrets

_PLAINEST = {"cudagraph_mode": "NONE", "compilation_mode": "NONE", "backend": AUTO}
# The entries of these are settings of their own. Those of a drafter's, say, only work together.
_SPLIT = ("compilation_config", "attention_config", "kernel_config", "additional_config")
_OTHERS = (("entrypoint",), ("compile_cache",), ("checks",), ("workload", "prompts"), ("workload", "ranks"))
_SMALLEST_GROUP = 4
"""Dropping fewer than so many at once saves no builds."""


@dataclass(frozen=True)
class Setting:
    path: tuple[str, ...]
    value: str
    """As JSON."""

    def __str__(self) -> str:
        name = ".".join(self.path[1:] if self.path[0] in ("axes", "engine", "env") else self.path)
        value = json.loads(self.value)
        return f"{name}={value if isinstance(value, str) else self.value}"


Chosen = frozenset[Setting]


def pinned(record: CaseResult) -> Document:
    """With a mode that was left to vLLM and came to nothing spelt out, so that dropping another setting keeps it so."""
    document = without_secrets(record.settings)[0]
    is_eager = bool(record.arguments.get("enforce_eager"))
    for axis in ("cudagraph_mode", "compilation_mode"):
        if document["axes"][axis] == AUTO and (is_eager or record.effective.get(axis) == "NONE"):
            document["axes"][axis] = "NONE"
    return document


def settings_of(document: Document) -> list[Setting]:
    """The costly ones first, since every later build is quicker without them. `PYTHONPATH` is where the code is."""
    paths: list[tuple[str, ...]] = [
        ("axes", axis) for axis, plain in _PLAINEST.items() if document["axes"][axis] != plain
    ]
    paths += _OTHERS
    for name, value in document.get("engine", {}).items():
        is_split = name in _SPLIT and isinstance(value, dict)
        paths += [("engine", name, key) for key in value] if is_split else [("engine", name)]
    paths += [("env", name) for name in document.get("env", {}) if name != "PYTHONPATH"]
    found = [Setting(path, json.dumps(_block(document, path)[path[-1]])) for path in paths if _has(document, path)]
    return [each for each in found if str(each) != "entrypoint=offline"]


def with_only(document: Document, chosen: Iterable[Setting]) -> Document:
    plainer = copy.deepcopy(document)
    for setting in set(settings_of(document)) - set(chosen):
        if setting.path[0] == "axes":
            plainer["axes"][setting.path[1]] = _PLAINEST[setting.path[1]]
        else:
            del _block(plainer, setting.path)[setting.path[-1]]
    return _without_empty_blocks(plainer)


class Evidence:
    """What is known of the failure under some of its settings. It is taken never to need a setting's absence."""

    def __init__(self, original: CaseResult, document: Document, cells: Iterable[CaseResult]) -> None:
        self.healthy: list[Chosen] = []
        self.unlikely: set[Setting] = set()
        """Another cell has another value for each of these, and fails alike."""
        self.cells = 0
        own, base = frozenset(settings_of(document)), with_only(document, ())
        for cell in cells:
            theirs = pinned(cell) if cell.settings and cell.name != original.name else None
            if theirs is None or cell.environment != original.environment or with_only(theirs, ()) != base:
                continue
            chosen, like = frozenset(settings_of(theirs)), likeness(original, cell)
            if like is Likeness.SAME:
                self.unlikely |= own - chosen
                self.cells += 1
            elif like is Likeness.HEALTHY and not cell.flaky and chosen <= own:
                self.healthy.append(chosen)
                self.cells += 1

    def rules_out(self, chosen: Chosen) -> bool:
        return any(chosen <= healthy for healthy in self.healthy)


def fewest(every: Sequence[Setting], evidence: Evidence, tried: Callable[[Chosen], Likeness]) -> Chosen:
    """The failure is known to show with `every` one. Without any one of those that are returned, it does not."""
    kept, size = list(every), len(every) // 2
    known: dict[Chosen, Likeness] = {}

    def drop(some: Iterable[Setting]) -> bool:
        nonlocal kept
        rest = frozenset(kept) - set(some)
        if rest not in known and not evidence.rules_out(rest):
            known[rest] = tried(rest)
            evidence.healthy += [rest] * (known[rest] is Likeness.HEALTHY)
        if known.get(rest) is not Likeness.SAME:
            return False
        kept = [each for each in kept if each in rest]
        return True

    while size >= _SMALLEST_GROUP:
        for group in [kept[start : start + size] for start in range(0, len(kept), size)]:
            drop(group)
        size //= 2
    # One that another needs, or vLLM refuses, can go once that other has.
    while sum(drop([each]) for each in list(kept)):
        pass
    return frozenset(kept)


def _block(document: Document, path: tuple[str, ...]) -> Any:
    return functools.reduce(lambda block, key: block.get(key, {}), path[:-1], document)


def _has(document: Document, path: tuple[str, ...]) -> bool:
    return path[-1] in _block(document, path)


def _without_empty_blocks(document: Document) -> Document:
    engine = {name: value for name, value in document.get("engine", {}).items() if name not in _SPLIT or value}
    tidy = {**document, "engine": engine}
    return {key: value for key, value in tidy.items() if value != {} and (key, value) != ("entrypoint", "offline")}
