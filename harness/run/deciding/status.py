"""The one place where a case gets its status. docs/reference/statuses.md has the same table."""

from __future__ import annotations

from dataclasses import dataclass

from harness.judging.failure import Failure, FailureKind
from harness.judging.findings import Findings
from harness.matrix.vocabulary import Status
from harness.results.record import Cause

_STATUS_OF: dict[FailureKind, Status] = {
    FailureKind.ABSENT: "skipped",
    FailureKind.UNAVAILABLE: "blocked",
    FailureKind.HARDWARE: "blocked",
    FailureKind.INTERNAL: "blocked",
    FailureKind.UNFINISHED: "not_run",
    FailureKind.REFUSAL: "rejected",
    FailureKind.MEMORY: "out_of_memory",
    FailureKind.HANG: "timeout",
    FailureKind.CRASH: "crashed",
}


@dataclass(frozen=True)
class Decision:
    status: Status
    cause: Cause | None = None
    reason: str | None = None


def decide(failure: Failure | None, findings: Findings, leak: str | None) -> Decision:
    """`failure` is how the child ended, and `leak` the memory that it did not give back. The first row that holds."""
    # Even if the engine then dies as it shuts down: wrong output is the worse news. A faulty card's proves nothing.
    if (wrong := findings.wrong) and not (failure and failure.kind is FailureKind.HARDWARE):
        cause = Cause(
            type=wrong.type, message=wrong.message, phase=wrong.phase, step=wrong.step, traceback=wrong.traceback
        )
        return Decision("wrong_output", cause)
    # A refusal can pass under a rule, and so it must not hide that its checks were never made.
    is_refusal = failure and failure.kind is FailureKind.REFUSAL
    if stopped := (findings.unjudged or failure) if is_refusal else (failure or findings.unjudged):
        return Decision(_STATUS_OF[stopped.kind], stopped.cause, stopped.reason)
    if leaked := leak or findings.leak:
        return Decision("leaked", Cause(type="MemoryLeak", message=leaked, phase="release"))
    if findings.fallbacks:
        return Decision("fallback")
    return Decision("supported")
