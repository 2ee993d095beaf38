"""The interface that each kind of case implements, and what the kinds share.

A case is one test: one combination of a matrix's values. A unit is one card or chip that a case can have to itself. An
`Observation` is what a child process reported, and `Findings` are the results of checking it. The reference is the
trusted model that an engine's output is compared with. A fallback means that vLLM ran something other than what was
requested.
"""

from __future__ import annotations

import traceback
from dataclasses import dataclass
from typing import Protocol

from harness.child.protocol.common import Error
from harness.judging.failure import Failure
from harness.judging.findings import Findings
from harness.results.fallbacks import LOGGED
from harness.run.context import Context
from harness.run.diagnosis import errors
from harness.run.diagnosis.doctor import Doctor
from harness.run.observing.observation import Observation
from harness.run.planning.plan import Plan
from harness.run.process.clock import Clock
from harness.run.references.transformers import TransformersProcess
from harness.run.reserving.host_lock import HostLock
from harness.run.reserving.reservation import Needs, Reservation
from harness.run.reuse.levels import Isolation


@dataclass(frozen=True)
class Services:
    """The objects that live longer than one case."""

    reuse_level: Isolation
    """Starts each child process and observes it, with or without shortcuts such as forking."""
    transformers: TransformersProcess
    """The process that holds the reference."""
    doctor: Doctor
    """Finds out why a plugin does not load."""

    def host_lock(self, plan: Plan, clock: Clock) -> HostLock:
        """A new lock on the host's cores. Before an engine is timed, it waits for the reference to finish loading."""
        return HostLock(clock, lambda: self.transformers.finish_loading(clock, plan.settings.timeouts.score))


class CaseKind(Protocol):
    """One attempt at a case.

    `run.attempt` creates it, reserves what it `needs`, and calls `observe` and then `judge`.
    """

    needs: Needs

    def __init__(self, context: Context, services: Services) -> None:
        """Raises `NoVerdict` if it is already clear that the case cannot be tested, so that no unit is reserved."""

    @staticmethod
    def suits(context: Context) -> bool:
        """Whether the case is of this kind."""

    def observe(self, reservation: Reservation) -> Observation:
        """Run the case in a child process, on the reserved units."""

    def judge(self, observation: Observation) -> Findings:
        """Say what the observation shows. This is called after the units have been released."""


def internal_error(error: BaseException, phase: str) -> Failure:
    """The failure for an exception in pytest's process. That is a fault of the harness and never of the device."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    return errors.internal(Error(type(error).__name__, [], str(error), frames), phase or "setup")


def logged(*lines: str) -> Findings:
    """Findings with one fallback for each distinct line of the log that matched the `fallback_logs` setting."""
    return Findings(fallbacks=tuple(dict.fromkeys(LOGGED + line for line in lines)))
