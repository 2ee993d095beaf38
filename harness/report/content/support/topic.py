"""What each kind of support table must provide, and how they all read a case (one test of a matrix).

A case's `requested` values are what it asked vLLM for, and its `effective` values are what really ran. A case that was
skipped or failed early has no effective values, and may have no more than its axes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import JsonValue

from harness.matrix.vocabulary import AUTO, MODE_AXES, WORKING
from harness.report.content.report import Entry
from harness.results.reading import is_red
from harness.results.record import CaseResult


@dataclass(frozen=True, order=True)
class Subject:
    """What a row is about. Rows are sorted by these fields."""

    rank: tuple[int, ...]
    group: str
    """The heading over its rows, such as a family of models. Empty if the table has no such headings."""
    title: str
    detail: str = ""
    """A second line, such as the model on which the feature ran."""
    unproven: str = field(default="", compare=False)
    """Why one case cannot show that the subject works, even if it passed. It does not set rows apart."""


class Setting(NamedTuple):
    """A setting that a table names. Cases with different values of it get different rows."""

    key: str
    name: str
    read: Callable[[CaseResult], str | None]
    """Returns None if the case does not show its value."""
    if_unknown: str = "not recorded"


SubjectsOf = Callable[[CaseResult], Sequence[Subject]]


@dataclass(frozen=True)
class Topic:
    """One kind of support table."""

    key: str
    title: str
    row_heading: str
    introduction: str
    subjects_of: SubjectsOf
    """Returns the rows in which a case counts."""
    settings: Sequence[Setting] = ()
    """Those that the table names besides the attention backend."""
    may_be_long: bool = False
    """Whether it is a list in which a reader looks one row up, and not one that they read whole."""


def described(entry: Entry) -> CaseResult:
    """Return the result that describes the case.

    A case is missing if only earlier results have it. Its entry then has a placeholder without details, so the earlier
    result is returned.
    """
    return entry.change.case if entry.change and entry.missing else entry.case


def is_engine_case(case: CaseResult) -> bool:
    """Whether the case builds an engine. The others only resolve vLLM's configuration or call a function."""
    return case.stage == "generate" and not case.contract


def nested(value: JsonValue, *keys: str) -> JsonValue:
    """Return `value[key][key]...`, or None if the stored data has another shape."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def asked_for(case: CaseResult, key: str) -> str | None:
    """Return the value that the case requested for a setting, or None if it left the choice to vLLM."""
    for value in (case.requested.get(key), nested(case.settings, "engine", key), case.axes.get(key)):
        if value is not None:
            return None if value == AUTO else str(value)
    return None


def value_of(case: CaseResult, key: str) -> str | None:
    """Return the value of a setting under which the case is listed, or None if that is unknown.

    That is the value that ran, unless vLLM fell back from another. A fallback counts against what was asked for.
    """
    ran = case.effective.get(key)
    if ran is None or any(line.startswith(f"{key}:") for line in case.fallbacks):
        return asked_for(case, key)
    return str(ran)


def with_early_stops(subjects_of: SubjectsOf, cases: Sequence[CaseResult]) -> SubjectsOf:
    """Extend `subjects_of` to the cases that stopped before their engine arguments were recorded.

    Such a case takes the rows of one that differs from it only in its device and modes. If there is none and the case
    is red, it gets a row that is named after its labels, provided that other cases of its matrix are in the table.
    """
    found = {_labels(case): subjects for case in cases if (subjects := subjects_of(case))}
    matrices = {matrix for matrix, _ in found}

    def extended(case: CaseResult) -> Sequence[Subject]:
        if case.matrix not in matrices:
            return []
        if (subjects := subjects_of(case)) or case.settings or case.status in WORKING:
            return subjects
        matrix, labels = _labels(case)
        by_labels = [Subject(LAST, "", labels or matrix)] if is_red(case) else []
        return found.get((matrix, labels), by_labels)

    return extended


LAST = (1_000_000,)
"""The rank of a row that goes below all others."""


def _labels(case: CaseResult) -> tuple[str, str]:
    labels = (f"{axis}={label}" for axis, label in case.axes.items() if axis != "device" and axis not in MODE_AXES)
    return case.matrix, ", ".join(labels)
