"""What a try needs from a kind of case."""

from __future__ import annotations

import traceback
from dataclasses import dataclass
from typing import Protocol

from harness.child.protocol.common import Error
from harness.judging.failure import Failure
from harness.judging.findings import LOGGED, Findings
from harness.run.context import Context
from harness.run.diagnosis import errors
from harness.run.diagnosis.doctor import Doctor
from harness.run.observing.observation import Observation
from harness.run.planning.plan import Plan
from harness.run.process.clock import Clock
from harness.run.references.transformers import TransformersProcess
from harness.run.reserving.host_lock import HostLock
from harness.run.reserving.reservation import Needs, Reservation
from harness.run.reuse.layer import Isolation


@dataclass(frozen=True)
class Services:
    """What outlasts a case."""

    layer: Isolation
    transformers: TransformersProcess
    doctor: Doctor

    def host_lock(self, plan: Plan, clock: Clock) -> HostLock:
        return HostLock(clock, lambda: self.transformers.finish_loading(clock, plan.settings.timeouts.score))


class CaseKind(Protocol):
    needs: Needs

    def __init__(self, context: Context, services: Services) -> None:
        """Raises `NoVerdict` for a case that is not worth a device's time."""

    @staticmethod
    def suits(context: Context) -> bool: ...

    def observe(self, reservation: Reservation) -> Observation: ...

    def judge(self, observation: Observation) -> Findings:
        """Runs once the units are given back."""


def internal_error(error: BaseException, phase: str) -> Failure:
    """Of code that runs in pytest's process, and so is never the device's."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    return errors.internal(Error(type(error).__name__, [], str(error), frames), phase or "setup")


def logged(*lines: str) -> Findings:
    return Findings(fallbacks=tuple(dict.fromkeys(LOGGED + line for line in lines)))
