"""What kept a case from its end. `status.decide` says which status each kind of trouble makes."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from harness.results.record import Cause


class FailureKind(enum.Enum):
    ABSENT = "the machine lacks what the case needs"
    UNAVAILABLE = "the device, the model, the plugin or the reference was not to be had"
    HARDWARE = "a unit had a fault, or is gone"
    INTERNAL = "the harness's own code, a workload's or a hook's raised"
    UNFINISHED = "the run ended first"
    REFUSAL = "the engine refused on purpose"
    MEMORY = "memory ran out"
    HANG = "a phase passed its deadline"
    CRASH = "any other exception, a signal, or an exit with no result"


@dataclass(frozen=True)
class Failure:
    kind: FailureKind
    cause: Cause | None = None
    reason: str | None = None
    """For trouble that is no error, and so has no cause."""


class NoVerdict(Exception):
    """Ends a try before its engine can be judged."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.cause.message if failure.cause else failure.reason)
        self.failure = failure


class Absent(NoVerdict):
    def __init__(self, reason: str) -> None:
        super().__init__(Failure(FailureKind.ABSENT, reason=reason))


class Unavailable(NoVerdict):
    def __init__(self, kind: str, message: str, phase: str = "setup") -> None:
        super().__init__(Failure(FailureKind.UNAVAILABLE, Cause(type=kind, message=message, phase=phase)))
