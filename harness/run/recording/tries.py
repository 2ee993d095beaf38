"""Every try at one case, and the one result with its logs that they come to."""

from __future__ import annotations

from dataclasses import dataclass, field

from harness.child.fingerprint import digest
from harness.matrix.vocabulary import WORKING
from harness.results.record import IN_COMPANY, Attempt, CaseResult
from harness.results.redact import Redactor
from harness.run.reproducer import script
from harness.run.reproducer.scene import NoScript, Scene

NO_SCRIPT = "no_reproducer"
"""In a result's evidence: why it has no script."""
TAIL_LINES = 40
TAIL_CHARACTERS = 4000


@dataclass(frozen=True)
class Try:
    record: CaseResult
    log: str
    scene: Scene | None = None


@dataclass(frozen=True)
class Finished:
    record: CaseResult
    logs: dict[str, str] = field(default_factory=dict)
    """Path within the report folder to text."""


def with_another(tries: list[Try], again: Try) -> list[Try]:
    """The last try is the one that counts. One that reached no verdict leaves the verdict before it standing."""
    *earlier, last = tries
    if again.record.status == "not_run":
        return tries
    if again.record.status == "blocked" and last.record.status != "blocked":
        return [*earlier, again, last]
    return [*tries, again]


def with_a_repeat(tries: list[Try], again: Try) -> list[Try]:
    """For a try that was made only to confirm the last one, which stands unless this one works.

    Any other failure of a repeat may come from what the last try left behind.
    """
    *earlier, last = tries
    return with_another(tries, again) if again.record.status in (*WORKING, "not_run") else [*earlier, again, last]


def finish(tries: list[Try], redactor: Redactor) -> Finished:
    logs = {}
    for number, each in enumerate(tries, 1):
        if each.log:
            suffix = ".log" if number == len(tries) else f".attempt-{number}.log"
            each.record.log = file_stem(each.record) + suffix
            logs[each.record.log] = redactor.text(each.log)
    *earlier, record = (each.record for each in tries)
    record.attempts = [Attempt(**each.model_dump(include=set(Attempt.model_fields))) for each in earlier]
    is_good = record.outcome == "passed" or record.status in WORKING
    # Another workload may have spoilt the engine, and that must not fail this one.
    alone = [each for each in earlier if IN_COMPANY not in each.shortcuts]
    record.flaky = is_good and any((each.status, each.outcome) != (record.status, record.outcome) for each in alone)
    if record.log:
        record.log_tail = "\n".join(logs[record.log].splitlines()[-TAIL_LINES:])[-TAIL_CHARACTERS:]
    return Finished(record, logs | _script(tries[-1], redactor))


def _script(tried: Try, redactor: Redactor) -> dict[str, str]:
    record = tried.record
    if not (tried.scene and record.status in script.HAS_A_SCRIPT):
        return {}
    try:
        # The script quotes pieces of these, and a piece of a secret could not be found any more.
        quoted = record.model_copy(update={"cause": record.cause and redactor.record(record.cause)})
        text = script.write(quoted, tried.scene, redactor.text(tried.log), redactor)
    except Exception as error:  # A slip of ours here must not cost the verdict.
        record.evidence[NO_SCRIPT] = str(error) if isinstance(error, NoScript) else f"writing it failed: {error!r}"
        return {}
    record.reproducer = f"{file_stem(record)}.py"
    return {record.reproducer: text}


def file_stem(record: CaseResult) -> str:
    """Where a case's files go: short enough for any file system, and inside the report folder whatever the id."""
    stem = f"logs/{record.matrix.replace('/', '-')[:60]}/{record.id.replace('/', '-')[:150]}"
    return f"{stem.encode()[:200].decode(errors='ignore')}-{digest(record.name)[:6]}".replace("..", "_")
