"""What every stage of one try at a case is given."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from harness.child.protocol.engine import Work
from harness.run.judges.protocol import Workload
from harness.run.models import Fetched
from harness.run.observing.observation import Observation
from harness.run.planning.plan import Plan
from harness.run.process.clock import Clock
from harness.run.process.log import Log
from harness.run.reserving.hooks import CaseHooks
from harness.run.reserving.host_lock import HostLock
from harness.run.reuse.company import Company


@dataclass(frozen=True)
class Inquiry:
    """Puts other questions to a case's engine than its own workloads do."""

    workload: Workload
    more_work: Callable[[Context, Observation], list[Work]] | None = None
    """Is shown what came of the engine's work, each time that it is done."""


@dataclass(frozen=True)
class Context:
    plan: Plan
    models: Fetched
    clock: Clock
    log: Log
    hooks: CaseHooks
    host_lock: HostLock
    company: Company | None = None
    """The cells whose workloads run on the same engine."""
    inquiry: Inquiry | None = None
    measures_again: bool = False
    """Its figures must come from an engine of its own."""
