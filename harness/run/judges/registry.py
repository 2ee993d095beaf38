"""Finds a workload by its name: built in, or from an installed package."""

from __future__ import annotations

import functools
from importlib.metadata import EntryPoint, entry_points

from harness.matrix.settings import Settings
from harness.matrix.workloads import WORKLOAD_ENTRY_POINTS
from harness.run.failure import Unavailable
from harness.run.judges.protocol import Workload
from harness.run.judges.text import Text

BUILT_IN: tuple[Workload, ...] = (Text(),)


def for_case(settings: Settings) -> list[Workload]:
    """Those that the case names, or else those that it calls for. Raises `Unavailable` if one cannot be loaded."""
    if settings.workload.run:
        return [_named(name) for name in dict.fromkeys(settings.workload.run)]
    # One that cannot be loaded cannot say whether it is called for, and a case without it might be green falsely.
    names = dict.fromkeys([*(workload.name for workload in BUILT_IN), *_installed()])
    return [workload for workload in map(_named, names) if workload.is_called_for(settings)]


def _named(name: str) -> Workload:
    """An installed package's wins over a built-in one."""
    point = _installed().get(name)
    if point is None:
        return next(workload for workload in BUILT_IN if workload.name == name)
    try:
        workload = point.load()()
        if not isinstance(workload, Workload):
            raise TypeError("it is no harness.Workload")
        if workload.name != name:
            raise ValueError(f"it calls itself {workload.name!r}")
    except (Exception, SystemExit) as error:
        message = f"the entry point {name} = {point.value} fails: {type(error).__name__}: {error}"
        raise Unavailable("WorkloadUnavailable", message) from None
    return workload


@functools.cache
def _installed() -> dict[str, EntryPoint]:
    return {point.name.lower(): point for point in entry_points(group=WORKLOAD_ENTRY_POINTS)}
