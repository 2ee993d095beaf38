"""Gives an attempt its status. No other module does. docs/reference/statuses.md has the same rules as a table.

An attempt is one run of a test case. `blocked` means that the case could not be tested, `rejected` that vLLM refused it
on purpose, and `fallback` that vLLM ran something other than what was requested.
"""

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
    """A status, with the error that caused it or the reason why the case did not run."""

    status: Status
    cause: Cause | None = None
    reason: str | None = None


def decide(failure: Failure | None, findings: Findings, leak: str | None) -> Decision:
    """Return the status of the first rule below that applies.

    `failure` is what ended the child process early, `findings` is what the checks of the output and settings found,
    and `leak` describes device memory that was not freed. `findings.unjudged` says why those checks were not possible.
    """
    # Wrong output is more serious than a crash that follows it. But output from a card with a hardware fault proves
    # nothing.
    if (wrong := findings.wrong) and not (failure and failure.kind is FailureKind.HARDWARE):
        cause = Cause(
            type=wrong.type, message=wrong.message, phase=wrong.phase, step=wrong.step, traceback=wrong.traceback
        )
        return Decision("wrong_output", cause)
    # An `expect` rule can let a refusal pass. So if the checks were not possible, that decides the status instead.
    is_refusal = failure and failure.kind is FailureKind.REFUSAL
    if stopped := (findings.unjudged or failure) if is_refusal else (failure or findings.unjudged):
        return Decision(_STATUS_OF[stopped.kind], stopped.cause, stopped.reason)
    if leaked := leak or findings.leak:
        return Decision("leaked", Cause(type="MemoryLeak", message=leaked, phase="release"))
    if findings.fallbacks:
        return Decision("fallback")
    return Decision("supported")
