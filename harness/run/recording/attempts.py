"""Turns the attempts at one test case into its result, with a log for each attempt and a reproducing script.

An attempt is one run of the case. To mask a text is to hide the secrets in it, such as access tokens.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.child.fingerprint import digest
from harness.results.record import Attempt, CaseResult
from harness.results.redact import Redactor
from harness.run.reproducer import script
from harness.run.reproducer.details import AttemptDetails, NoScript

NO_SCRIPT = "no_reproducer"
"""The key in a result's `evidence` mapping for the reason why it has no reproducing script."""
TAIL_LINES = 40
TAIL_CHARACTERS = 4000
"""The record itself holds the end of its log, up to this many lines and characters."""


@dataclass(frozen=True)
class AttemptResult:
    """What one attempt gave. Nothing in it is masked yet."""

    record: CaseResult
    log: str
    details: AttemptDetails | None = None
    """What a reproducing script is written from. None if the attempt never began."""


@dataclass(frozen=True)
class FinishedCase:
    """A case's result, and the files to store beside it."""

    record: CaseResult
    logs: dict[str, str] = field(default_factory=dict)
    """The text of each log and script, by its path within the report folder."""


def finish(attempts: Sequence[AttemptResult], deciding_index: int, redactor: Redactor) -> FinishedCase:
    """Make the attempt at `deciding_index` the result, and list the others in it. Logs and the script are masked."""
    logs = {}
    record = attempts[deciding_index].record
    # An attempt that the run's time limit ended says nothing, so it is kept only if it is the result.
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
    return FinishedCase(record, logs | _script(attempts[deciding_index], redactor))


def _script(attempt: AttemptResult, redactor: Redactor) -> dict[str, str]:
    """Return the reproducing script by its path, or nothing if this result has none."""
    record = attempt.record
    if not (attempt.details and record.status in script.HAS_A_SCRIPT):
        return {}
    try:
        # Mask the cause and the log first. The script quotes parts of them, and a part of a secret could not be
        # recognised afterwards.
        quoted = record.model_copy(update={"cause": record.cause and redactor.record(record.cause)})
        text = script.write(quoted, attempt.details, redactor.text(attempt.log), redactor)
    except Exception as error:  # A bug in writing the script must not lose the case's result.
        record.evidence[NO_SCRIPT] = str(error) if isinstance(error, NoScript) else f"writing it failed: {error!r}"
        return {}
    record.reproducer = f"{file_stem(record)}.py"
    return {record.reproducer: text}


def file_stem(record: CaseResult) -> str:
    """Return the path of a case's files within the report folder, without a suffix.

    Whatever the case's id is, the path stays inside that folder and is short enough for any file system.
    """
    stem = f"logs/{record.matrix.replace('/', '-')[:60]}/{record.id.replace('/', '-')[:150]}"
    return f"{stem.encode()[:200].decode(errors='ignore')}-{digest(record.name)[:6]}".replace("..", "_")
