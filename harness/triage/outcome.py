"""Compares a new run of a case with its stored failure.

A case is one test of a matrix. `WORKING` has the statuses with right output, and `FAILING` those such as a crash.
`rejected` means that vLLM refused on purpose. A fallback means that vLLM ran something other than what the case asked
for. Each fallback is one line of text. A `step` is a named part of the case's requests, and `judgement` is the check of
their output.
"""

from __future__ import annotations

import enum
import re

from harness.matrix.vocabulary import FAILING, WORKING
from harness.results import fallbacks
from harness.results.fallbacks import LOGGED
from harness.results.record import CaseResult, Cause
from harness.run.readback import dispatch

FAILURES = FAILING | {"rejected", "fallback"}
"""The statuses that can be reproduced and shrunk."""
# The parts of an error message that can differ between two runs with the same fault: numbers, paths and quoted values.
_VARIABLE_PARTS = re.compile(r"""(?<!\w)'.*?'(?!\w)|".*?"|\[.*\]|\(.*\)|\S*[\d/]\S*""")
_KINDS_OF_FORWARD_PASS = re.compile(f"(?<={dispatch.LINE}).* steps ")
"""The part of a fallback line that says which kinds of forward pass missed their CUDA graphs."""


class Outcome(enum.Enum):
    """Each value completes a sentence that begins with "the case"."""

    SAME_FAILURE = "fails in the same way"
    HEALTHY = "is healthy"
    OTHER = "ends in another way"


def outcome_of(original: CaseResult, record: CaseResult) -> Outcome:
    """Compare the new result `record` with the failed result `original`.

    Two fallbacks are the same failure if `record` has every fallback of `original` that no `expect` rule listed.
    """
    if original.status == "fallback" and record.status == "fallback":
        unexpected_keys, found = (
            set(map(_fallback_key, fallbacks.to_reproduce(original))),
            set(map(_fallback_key, record.fallbacks)),
        )
        if unexpected_keys <= found:
            return Outcome.SAME_FAILURE
        return (
            Outcome.HEALTHY if found <= set(map(_fallback_key, original.fallbacks)) - unexpected_keys else Outcome.OTHER
        )
    if record.status in WORKING:
        return Outcome.HEALTHY
    if record.status == original.status and record.status in FAILURES and _same_cause(original, record):
        return Outcome.SAME_FAILURE
    return Outcome.OTHER


def _fallback_key(fallback: str) -> str:
    """A fallback's line without the parts that vary between runs.

    A line from the log has a timestamp. A line about graph dispatch lists kinds of forward pass, which depend on the
    requests.
    """
    return _constant_text(fallback) if fallback.startswith(LOGGED) else _KINDS_OF_FORWARD_PASS.sub("", fallback)


def _same_cause(original: CaseResult, record: CaseResult) -> bool:
    then, now = original.cause, record.cause
    if not (then and now and (then.type, then.phase) == (now.type, now.phase)):
        return False
    if original.judgement and original.judgement.wrong:
        # Only the step is compared. The message names the limit that was exceeded, which varies with the error's size.
        return bool(record.judgement and record.judgement.wrong and then.step in record.judgement.wrong_steps)
    if _has_generic_message(then):
        return then.step == now.step
    return _constant_text(_without_step(then)) == _constant_text(_without_step(now))


def _has_generic_message(cause: Cause) -> bool:
    """Whether the message would be the same for many faults, so that only the step can tell them apart."""
    return cause.type in ("Timeout", "Exit", "MemoryLeak") or cause.type.startswith("SIG")


def _without_step(cause: Cause) -> str:
    return cause.message.removeprefix(f"{cause.step}: ")


def _constant_text(message: str) -> str:
    """The start of a message without its variable parts. It has two lines, as pydantic's first names only a class."""
    return " ".join(_VARIABLE_PARTS.sub("", "\n".join(message.splitlines()[:2])).split())
