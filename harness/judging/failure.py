"""The ways in which an attempt at a case can fail to reach its end. `run/deciding/status.py` gives each a status.

A case is one test of a matrix, and an attempt is one run of it. A unit is one card or chip. The reference is the
trusted model with which the engine's output is compared. A workload is a set of requests and the check of their output.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass

from harness.results.record import Cause


class FailureKind(enum.Enum):
    ABSENT = "the machine lacks what the case needs"
    UNAVAILABLE = "the device, the model, the plugin or the reference could not be used"
    HARDWARE = "a unit had a hardware fault, or has disappeared"
    INTERNAL = "the code of the harness, a workload or a hook raised an exception"
    UNFINISHED = "the run ended before the case did"
    REFUSAL = "the engine refused on purpose"
    MEMORY = "memory ran out"
    HANG = "a phase passed its deadline, or the engine made no progress"
    CRASH = "any other exception, a signal, or an exit with no result"


@dataclass(frozen=True)
class Failure:
    kind: FailureKind
    cause: Cause | None = None
    """The error, with its type, its message and the phase in which it came, such as `build` or `generate`."""
    reason: str | None = None
    """The explanation of a failure that is not an error, and so has no cause. A skip is one."""


class NoVerdict(Exception):
    """Ends an attempt that can show neither that the device works nor that it fails."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.cause.message if failure.cause else failure.reason)
        self.failure = failure


class RequirementNotMet(NoVerdict):
    """Makes the case `skipped`."""

    def __init__(self, reason: str) -> None:
        super().__init__(Failure(FailureKind.ABSENT, reason=reason))


class Unavailable(NoVerdict):
    """Makes the case `blocked`: it could not be tested. `kind` is the error's name in the report."""

    def __init__(self, kind: str, message: str, phase: str = "setup") -> None:
        super().__init__(Failure(FailureKind.UNAVAILABLE, Cause(type=kind, message=message, phase=phase)))


class ReferenceFailed(Unavailable):
    def __init__(self, message: str) -> None:
        super().__init__("ReferenceFailed", message, phase="score")
