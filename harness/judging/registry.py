"""Loads workloads by name, and picks those that a case runs.

A workload is a set of requests and the check of their output. A case is one test of a matrix. It can name workloads
under `workload.run`. Otherwise each workload's `is_called_for` says whether it applies to the case's settings.
"""

from __future__ import annotations

import contextlib

from harness.judging.failure import Unavailable
from harness.judging.workload import Workload
from harness.matrix.schema.settings import Settings
from harness.matrix.schema.workloads import BUILT_IN, known_workloads


def for_case(settings: Settings) -> list[Workload]:
    """The workloads that the case names, or else those that apply to it, and then those with `runs_last`.

    Raises `Unavailable` if one cannot be loaded. For a case that names no workload, that holds for every installed one:
    that workload might have applied, and the case must not pass without it. A case that names its workloads does not
    depend on the other installed ones.
    """
    names = list(dict.fromkeys(settings.workload.run))
    others = []
    for name in known_workloads():
        try:
            others += [] if name in names else [named(name)]
        except Unavailable:
            if not names or name in BUILT_IN:
                raise
    applicable = [each for each in others if (each.runs_last or not names) and each.is_called_for(settings)]
    return [*map(named, names), *sorted(applicable, key=lambda each: each.runs_last)]


def named_by(settings: Settings) -> list[Workload]:
    """The workloads that the case names. Empty if one cannot be loaded, which `for_case` reports later."""
    with contextlib.suppress(Unavailable):
        return [named(name) for name in settings.workload.run]
    return []


def named(name: str) -> Workload:
    """Raises `Unavailable` if the workload's entry point does not give a `Workload` of that name."""
    entry_point = known_workloads()[name]
    try:
        workload = entry_point.load()()
        if not isinstance(workload, Workload):
            raise TypeError("it is no harness.Workload")
        if workload.name != name:
            raise ValueError(f"it calls itself {workload.name!r}")
    except (Exception, SystemExit) as error:
        message = f"the entry point {name} = {entry_point.value} fails: {type(error).__name__}: {error}"
        raise Unavailable("WorkloadUnavailable", message) from None
    return workload
