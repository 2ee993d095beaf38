"""The ways in which an attempt at a case can fail to reach its end. `run/deciding/status.py` gives each a status."""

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
    HANG = "a phase passed its deadline"
    CRASH = "any other exception, a signal, or an exit with no result"


@dataclass(frozen=True)
class Failure:
    kind: FailureKind
    cause: Cause | None = None
    reason: str | None = None
    """The explanation of a failure that is not an error, and so has no cause. A skip is one."""


class NoVerdict(Exception):
    """Ends an attempt that cannot say anything about the device."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.cause.message if failure.cause else failure.reason)
        self.failure = failure


class RequirementNotMet(NoVerdict):
    """Makes the case `skipped`."""

    def __init__(self, reason: str) -> None:
        super().__init__(Failure(FailureKind.ABSENT, reason=reason))


class Unavailable(NoVerdict):
    """Makes the case `blocked`. `kind` becomes the type of its cause."""

    def __init__(self, kind: str, message: str, phase: str = "setup") -> None:
        super().__init__(Failure(FailureKind.UNAVAILABLE, Cause(type=kind, message=message, phase=phase)))


class ReferenceFailed(Unavailable):
    def __init__(self, message: str) -> None:
        super().__init__("ReferenceFailed", message, "score")
