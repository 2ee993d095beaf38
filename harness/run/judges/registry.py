"""Finds a workload by its name: built in, or from an installed package."""

from __future__ import annotations

import contextlib
import functools
from importlib.metadata import EntryPoint, entry_points

from harness.judging.failure import Unavailable
from harness.matrix.schema.settings import Settings
from harness.matrix.schema.workloads import WORKLOAD_ENTRY_POINTS
from harness.run.judges.checks import Checks
from harness.run.judges.lora import Lora
from harness.run.judges.media import Audio, Image
from harness.run.judges.pooling import Pooling
from harness.run.judges.protocol import Workload
from harness.run.judges.sampling import Sampling
from harness.run.judges.serving import Serving
from harness.run.judges.sleep import Sleep
from harness.run.judges.speed import Speed
from harness.run.judges.structured_output import StructuredOutput
from harness.run.judges.text import Text

BUILT_IN: tuple[Workload, ...] = (
    Text(),
    Sampling(),
    StructuredOutput(),
    Lora(),
    Pooling(),
    Image(),
    Audio(),
    Sleep(),
    Speed(),
)
FOLLOWING: tuple[Workload, ...] = (Serving(), Checks())
"""No matrix names these. They run last in any case that calls for them."""


def for_case(settings: Settings) -> list[Workload]:
    """Those that the case names, or else those that it calls for. Raises `Unavailable` if one cannot be loaded."""
    if settings.workload.run:
        chosen = [_named(name) for name in dict.fromkeys(settings.workload.run)]
    else:
        # One that cannot be loaded cannot say whether it is called for, and a case without it might be green falsely.
        names = dict.fromkeys([*(workload.name for workload in BUILT_IN), *_installed()])
        chosen = [workload for workload in map(_named, names) if workload.is_called_for(settings)]
    return chosen + [workload for workload in FOLLOWING if workload.is_called_for(settings)]


def default_model(settings: Settings) -> str | None:
    """That of the first workload which the case names and which has one."""
    with contextlib.suppress(Unavailable):  # The case will be blocked for that.
        return next(filter(None, (_named(name).model for name in settings.workload.run)), None)
    return None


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
