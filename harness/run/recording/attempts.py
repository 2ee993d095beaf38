"""Turns the attempts at one case into its result, with a log for each attempt and a reproducing script."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.child.fingerprint import digest
from harness.results.record import Attempt, CaseResult
from harness.results.redact import Redactor
from harness.run.reproducer import script
from harness.run.reproducer.details import AttemptDetails, NoScript

NO_SCRIPT = "no_reproducer"
"""In a result's evidence: why it has no script."""
TAIL_LINES = 40
TAIL_CHARACTERS = 4000


@dataclass(frozen=True)
class AttemptResult:
    record: CaseResult
    log: str
    details: AttemptDetails | None = None


@dataclass(frozen=True)
class FinishedCase:
    record: CaseResult
    logs: dict[str, str] = field(default_factory=dict)
    """Path within the report folder to text."""


def finish(attempts: Sequence[AttemptResult], counts: int, redactor: Redactor) -> FinishedCase:
    """Make the attempt at the index `counts` the result, and list the others in it. Logs and the script are masked."""
    logs = {}
    record = attempts[counts].record
    # An attempt that the time budget ended says nothing, unless it is all that the case has.
    kept = [each for each in attempts if each.record is record or each.record.status != "not_run"]
    for number, each in enumerate(kept, 1):
        if each.log:
            suffix = ".log" if each.record is record else f".attempt-{number}.log"
            each.record.log = file_stem(each.record) + suffix
            logs[each.record.log] = redactor.text(each.log)
    others = [each.record for each in kept if each.record is not record]
    record.attempts = [Attempt(**each.model_dump(include=set(Attempt.model_fields))) for each in others]
    if record.log:
        record.log_tail = "\n".join(logs[record.log].splitlines()[-TAIL_LINES:])[-TAIL_CHARACTERS:]
    return FinishedCase(record, logs | _script(attempts[counts], redactor))


def _script(tried: AttemptResult, redactor: Redactor) -> dict[str, str]:
    record = tried.record
    if not (tried.details and record.status in script.HAS_A_SCRIPT):
        return {}
    try:
        # The script quotes pieces of these, and a piece of a secret could not be found any more.
        quoted = record.model_copy(update={"cause": record.cause and redactor.record(record.cause)})
        text = script.write(quoted, tried.details, redactor.text(tried.log), redactor)
    except Exception as error:  # A slip of ours here must not cost the verdict.
        record.evidence[NO_SCRIPT] = str(error) if isinstance(error, NoScript) else f"writing it failed: {error!r}"
        return {}
    record.reproducer = f"{file_stem(record)}.py"
    return {record.reproducer: text}


def file_stem(record: CaseResult) -> str:
    """Where a case's files go: short enough for any file system, and inside the report folder whatever the id."""
    stem = f"logs/{record.matrix.replace('/', '-')[:60]}/{record.id.replace('/', '-')[:150]}"
    return f"{stem.encode()[:200].decode(errors='ignore')}-{digest(record.name)[:6]}".replace("..", "_")
