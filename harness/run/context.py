"""The values that every stage of one attempt at a case is given.

A case is one test: one combination of a matrix's values. A workload is a set of requests and the check of their output.
A shortcut saves time: a forked process, a warm compile cache, or an engine that cases share.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from harness.child.protocol.engine import WorkloadSpec
from harness.judging.workload import Workload
from harness.models import FetchedModels
from harness.results.record import CaseResult
from harness.run.deciding.next_attempt import ALL_SHORTCUTS
from harness.run.observing.observation import CaseWork, Observation, Schedule
from harness.run.planning.plan import Plan
from harness.run.process.clock import Clock
from harness.run.process.log import Log
from harness.run.reserving.hooks import CaseHooks
from harness.run.reserving.host_lock import HostLock
from harness.run.reserving.turn import Turn


@dataclass(frozen=True)
class Context:
    """The case's plan and model, its clock and log, and how this particular attempt is to be made."""

    plan: Plan
    models: FetchedModels
    clock: Clock
    log: Log
    hooks: CaseHooks
    host_lock: HostLock
    """Keeps other cases off the host's CPU cores while an engine is timed."""
    keep_failure: Callable[[CaseResult], None] = lambda record: None
    """Called with the case's result as soon as its status is known, to store it if it is a failure."""
    turn: Turn = field(default_factory=Turn)
    """Keeps this case's engine from running beside that of the process's other case."""
    workload: Workload | None = None
    """A workload to run in place of the case's. `vllm-matrix shrink` uses it to replay requests."""
    more_work: Callable[[Context, Observation], list[WorkloadSpec]] | None = None
    """Called with the observation each time the engine finishes its work. The engine ends when it returns no work."""
    shortcuts: frozenset[str] = ALL_SHORTCUTS
    """The shortcuts that this attempt may take."""
    neighbours: tuple[CaseWork, ...] = ()
    """The work of this case and of the cases that can run on its engine, in running order. See `run.neighbours`."""
    is_first_attempt: bool = True
    reproduces: Schedule | None = None
    """The engine and the order of work of a failed attempt, which this one repeats to see if the failure comes back."""
