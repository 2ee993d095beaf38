"""Whether a case failed as it did before, is healthy, or neither."""

from __future__ import annotations

import enum
import re

from harness.judging.findings import LOGGED
from harness.matrix.vocabulary import FAILING, WORKING
from harness.results import fallbacks
from harness.results.record import CaseResult, Cause
from harness.run.readback import dispatch

FAILURES = FAILING | {"rejected", "fallback"}
# What differs between two showings of one fault, on other requests too: numbers, paths, and quoted values.
_PARTICULARS = re.compile(r"""(?<!\w)'.*?'(?!\w)|".*?"|\[.*\]|\(.*\)|\S*[\d/]\S*""")
_KINDS_OF_STEP = re.compile(f"(?<={dispatch.LINE}).* steps ")


class Likeness(enum.Enum):
    SAME = "fails in the same way"
    HEALTHY = "is healthy"
    OTHER = "ends otherwise"


def likeness(original: CaseResult, record: CaseResult) -> Likeness:
    if original.status == "fallback" and record.status == "fallback":
        wanted, found = set(map(_plain, fallbacks.unexpected(original))), set(map(_plain, record.fallbacks))
        if wanted <= found:
            return Likeness.SAME
        return Likeness.HEALTHY if found <= set(map(_plain, original.fallbacks)) - wanted else Likeness.OTHER
    if record.status in WORKING:
        return Likeness.HEALTHY
    if record.status == original.status and record.status in FAILURES and _same_cause(original, record):
        return Likeness.SAME
    return Likeness.OTHER


def _plain(fallback: str) -> str:
    """Which kinds of step miss their graphs depends on the requests, and a logged line has its time."""
    return _words(fallback) if fallback.startswith(LOGGED) else _KINDS_OF_STEP.sub("", fallback)


def _same_cause(original: CaseResult, record: CaseResult) -> bool:
    then, now = original.cause, record.cause
    if not (then and now and (then.type, then.phase) == (now.type, now.phase)):
        return False
    if original.judgement and original.judgement.wrong:  # Which of its bounds trips first is a matter of degree.
        return bool(record.judgement and record.judgement.wrong and then.step in record.judgement.wrong_steps)
    if _says_little(then):
        return then.step == now.step
    return _words(_without_step(then)) == _words(_without_step(now))


def _says_little(cause: Cause) -> bool:
    return cause.type in ("Timeout", "Exit", "MemoryLeak") or cause.type.startswith("SIG")


def _without_step(cause: Cause) -> str:
    return cause.message.removeprefix(f"{cause.step}: ")


def _words(message: str) -> str:
    """Pydantic's first line has only the class, so two are read."""
    return " ".join(_PARTICULARS.sub("", "\n".join(message.splitlines()[:2])).split())
