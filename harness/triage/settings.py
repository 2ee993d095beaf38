"""Lists the settings of a case that could be dropped, and searches for those that its failure needs.

To drop an axis is to give it its simplest value, such as no graphs. To drop any other setting is to delete it.

A case is one test: one combination of the values on a matrix's axes. A `document` is a matrix of one case, as plain
data. The modes are the CUDA graph mode and the compile mode. A case is healthy if it works and the failure is gone.
"""

from __future__ import annotations

import copy
import functools
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from harness.matrix.vocabulary import AUTO
from harness.results.record import CaseResult
from harness.triage.outcome import Outcome, outcome_of
from harness.triage.stored_case import MatrixDocument, without_secrets

_SIMPLEST_AXES = {"cudagraph_mode": "NONE", "compilation_mode": "NONE", "backend": AUTO}
# Each key of these engine arguments can be dropped alone. The keys of others, such as `speculative_config`, only work
# together.
_SPLIT_ARGUMENTS = ("compilation_config", "attention_config", "kernel_config", "additional_config")
# The paths of the settings outside `axes`, `engine` and `env` that can be dropped.
_OTHER_SETTINGS = (("entrypoint",), ("compile_cache",), ("checks",), ("workload", "prompts"), ("workload", "ranks"))
_SMALLEST_GROUP = 4
"""Settings are dropped in groups of at least this size, or else one by one. Smaller groups would need as many runs."""


@dataclass(frozen=True)
class Setting:
    """One setting that could be dropped."""

    path: tuple[str, ...]
    """Its keys in the matrix, such as `("engine", "block_size")`."""
    value: str
    """The value as JSON, so that a `Setting` is hashable."""

    def __str__(self) -> str:
        name = ".".join(self.path[1:] if self.path[0] in ("axes", "engine", "env") else self.path)
        value = json.loads(self.value)
        return f"{name}={value if isinstance(value, str) else self.value}"


SettingSet = frozenset[Setting]


def with_explicit_modes(record: CaseResult) -> MatrixDocument:
    """The case's matrix, with `NONE` for each mode that was `auto` and that vLLM turned off.

    Otherwise dropping another setting, such as `enforce_eager`, could turn graphs or compilation on.
    """
    document = without_secrets(record.settings)[0]
    is_eager = bool(record.arguments.get("enforce_eager"))
    for axis in ("cudagraph_mode", "compilation_mode"):
        if document["axes"][axis] == AUTO and (is_eager or record.effective.get(axis) == "NONE"):
            document["axes"][axis] = "NONE"
    return document


def settings_of(document: MatrixDocument) -> list[Setting]:
    """The settings that could be dropped.

    Graphs and compilation come first, because without them vLLM starts faster in the rest of the search.
    `PYTHONPATH` is never dropped, because the code under test may be there.
    """
    paths: list[tuple[str, ...]] = [
        ("axes", axis) for axis, simplest in _SIMPLEST_AXES.items() if document["axes"][axis] != simplest
    ]
    paths += _OTHER_SETTINGS
    for name, value in document.get("engine", {}).items():
        is_split = name in _SPLIT_ARGUMENTS and isinstance(value, dict)
        paths += [("engine", name, key) for key in value] if is_split else [("engine", name)]
    paths += [("env", name) for name in document.get("env", {}) if name != "PYTHONPATH"]
    found = [
        Setting(path, json.dumps(_parent_mapping(document, path)[path[-1]])) for path in paths if _has(document, path)
    ]
    return [each for each in found if str(each) != "entrypoint=offline"]  # That is the default.


def with_only(document: MatrixDocument, chosen: Iterable[Setting]) -> MatrixDocument:
    """A copy of the matrix in which every setting is dropped except the `chosen` ones."""
    simpler = copy.deepcopy(document)
    for setting in set(settings_of(document)) - set(chosen):
        if setting.path[0] == "axes":
            simpler["axes"][setting.path[1]] = _SIMPLEST_AXES[setting.path[1]]
        else:
            del _parent_mapping(simpler, setting.path)[setting.path[-1]]
    return _without_empty_sections(simpler)


class KnownOutcomes:
    """What is known about the failure under other settings. At first it comes from the other saved results.

    It assumes that dropping a setting never causes the failure. So if a set of settings is healthy, each subset is too.
    """

    def __init__(self, original: CaseResult, document: MatrixDocument, others: Iterable[CaseResult]) -> None:
        self.healthy: list[SettingSet] = []
        self.unlikely: set[Setting] = set()
        """Settings that are probably not needed, because another case fails in the same way without them."""
        self.informative_cases = 0
        """How many of the other cases gave information."""
        failing_settings, base = frozenset(settings_of(document)), with_only(document, ())
        for other in others:
            other_document = with_explicit_modes(other) if other.settings and other.name != original.name else None
            if (
                other_document is None
                or other.environment != original.environment
                or with_only(other_document, ()) != base
            ):
                continue
            chosen, outcome = frozenset(settings_of(other_document)), outcome_of(original, other)
            if outcome is Outcome.SAME_FAILURE:
                self.unlikely |= failing_settings - chosen
                self.informative_cases += 1
            elif outcome is Outcome.HEALTHY and not other.flaky and chosen <= failing_settings:
                self.healthy.append(chosen)
                self.informative_cases += 1

    def rules_out(self, chosen: SettingSet) -> bool:
        """Whether the case is known to be healthy with only these settings."""
        return any(chosen <= healthy for healthy in self.healthy)


def needed_settings(
    all_settings: Sequence[Setting], known: KnownOutcomes, run_with: Callable[[SettingSet], Outcome]
) -> SettingSet:
    """Reduce `all_settings`, with which the case fails, to a set from which no single setting can be dropped.

    `run_with` runs the case with only the settings that it is passed. Each healthy run is added to `known`.
    """
    kept, size = list(all_settings), len(all_settings) // 2
    outcomes: dict[SettingSet, Outcome] = {}

    def drop(some: Iterable[Setting]) -> bool:
        nonlocal kept
        rest = frozenset(kept) - set(some)
        if rest not in outcomes and not known.rules_out(rest):
            outcomes[rest] = run_with(rest)
            known.healthy += [rest] * (outcomes[rest] is Outcome.HEALTHY)
        if outcomes.get(rest) is not Outcome.SAME_FAILURE:
            return False
        kept = [each for each in kept if each in rest]
        return True

    while size >= _SMALLEST_GROUP:
        for group in [kept[start : start + size] for start in range(0, len(kept), size)]:
            drop(group)
        size //= 2
    # Repeat until nothing changes. If setting B requires setting A, then A can be dropped only after B.
    while sum(drop([each]) for each in list(kept)):
        pass
    return frozenset(kept)


def _parent_mapping(document: MatrixDocument, path: tuple[str, ...]) -> Any:
    """The mapping that holds the last key of `path`."""
    return functools.reduce(lambda section, key: section.get(key, {}), path[:-1], document)


def _has(document: MatrixDocument, path: tuple[str, ...]) -> bool:
    return path[-1] in _parent_mapping(document, path)


def _without_empty_sections(document: MatrixDocument) -> MatrixDocument:
    engine = {
        name: value for name, value in document.get("engine", {}).items() if name not in _SPLIT_ARGUMENTS or value
    }
    tidy = {**document, "engine": engine}
    return {key: value for key, value in tidy.items() if value != {} and (key, value) != ("entrypoint", "offline")}
