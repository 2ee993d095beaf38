"""Compares a new run of a case with its stored failure."""

from __future__ import annotations

import enum
import re

from harness.judging.findings import LOGGED
from harness.matrix.vocabulary import FAILING, WORKING
from harness.results import fallbacks
from harness.results.record import CaseResult, Cause
from harness.run.readback import dispatch

FAILURES = FAILING | {"rejected", "fallback"}
"""The statuses that can be reproduced and shrunk."""
# The parts of an error message that can differ between two runs with the same fault: numbers, paths and quoted values.
_VARIABLE_PARTS = re.compile(r"""(?<!\w)'.*?'(?!\w)|".*?"|\[.*\]|\(.*\)|\S*[\d/]\S*""")
_KINDS_OF_STEP = re.compile(f"(?<={dispatch.LINE}).* steps ")


class Outcome(enum.Enum):
    """Each value completes a sentence that begins with "the case"."""

    SAME_FAILURE = "fails in the same way"
    HEALTHY = "is healthy"
    OTHER = "ends in another way"


def outcome_of(original: CaseResult, record: CaseResult) -> Outcome:
    """Compare the new result `record` with the failed result `original`.

    Two fallbacks are the same failure if `record` has every fallback that `original` did not expect.
    """
    if original.status == "fallback" and record.status == "fallback":
        wanted, found = (
            set(map(_fallback_key, fallbacks.unexpected(original))),
            set(map(_fallback_key, record.fallbacks)),
        )
        if wanted <= found:
            return Outcome.SAME_FAILURE
        return Outcome.HEALTHY if found <= set(map(_fallback_key, original.fallbacks)) - wanted else Outcome.OTHER
    if record.status in WORKING:
        return Outcome.HEALTHY
    if record.status == original.status and record.status in FAILURES and _same_cause(original, record):
        return Outcome.SAME_FAILURE
    return Outcome.OTHER


def _fallback_key(fallback: str) -> str:
    """A fallback's line without the parts that vary between runs.

    A line from the log has a timestamp. A line about graph dispatch lists kinds of step, which depend on the requests.
    """
    return _fixed_words(fallback) if fallback.startswith(LOGGED) else _KINDS_OF_STEP.sub("", fallback)


def _same_cause(original: CaseResult, record: CaseResult) -> bool:
    then, now = original.cause, record.cause
    if not (then and now and (then.type, then.phase) == (now.type, now.phase)):
        return False
    if original.judgement and original.judgement.wrong:
        # Only the step is compared. The message names the limit that was exceeded, which varies with the error's size.
        return bool(record.judgement and record.judgement.wrong and then.step in record.judgement.wrong_steps)
    if _has_generic_message(then):
        return then.step == now.step
    return _fixed_words(_without_step(then)) == _fixed_words(_without_step(now))


def _has_generic_message(cause: Cause) -> bool:
    """Whether the message would be the same for many faults, so that only the step can tell them apart."""
    return cause.type in ("Timeout", "Exit", "MemoryLeak") or cause.type.startswith("SIG")


def _without_step(cause: Cause) -> str:
    return cause.message.removeprefix(f"{cause.step}: ")


def _fixed_words(message: str) -> str:
    """The start of a message without its variable parts. It has two lines, as pydantic's first names only a class."""
    return " ".join(_VARIABLE_PARTS.sub("", "\n".join(message.splitlines()[:2])).split())
