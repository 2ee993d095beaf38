"""Decides whether two failed cases have the same cause.

The report's groups of failures, the diff and the history all use this module, so that they agree.

A case is one test of a matrix. Its `cause` is the error that made it fail, and its `reason` explains its pytest
outcome. Its workload is the requests that it sends and the check of their output. A step is a named part of a workload.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Hashable

from harness.results.reading import INCIDENTAL
from harness.results.record import CaseResult

# Parts of a message that change from run to run although the cause is the same, beyond those in `INCIDENTAL`
# (addresses, decimals, long numbers and temporary paths).
# Line by line: dates and times, UUIDs, hex ids, amounts with a unit, numbered things, and source lines.
# Any other number, such as a signal or a head size, is part of the cause.
_VARYING_PARTS = re.compile(
    r"""
      \b\d{4}-\d\d-\d\d | \b\d\d:\d\d:\d\d(?:[.,]\d+)?
    | \b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b
    | \b(?=[a-f]*\d)[0-9a-f]{8,}\b
    | (?<![\w.]) \d+(?:\.\d+)? \s? (?:[kmgt]i?b|bytes|ms|s|seconds|%) (?!\w)
    | \b(?:pid|process|rank|gpu|npu|mlu|cuda|device|unit|line|token|request)[\s:=]{0,2}\d+(?:\.\d+)*
    | (?<=\.)(?:py|cc|cpp|cu|h):\d+
    """,
    re.IGNORECASE | re.VERBOSE,
)
# A message about wrong output quotes that output: as texts in quotes, lists and numbers.
_QUOTED_OUTPUT = re.compile(r"""(?<!\w)(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|\[[^\]]*\]|-?\d[\d.,]*(?:e[-+]?\d+)?""")
# Output is held to several tolerances. Which of them it exceeds the most is chance, so they count as one cause.
_BEYOND_A_TOLERANCE = re.compile(r"nats (?:below|from) the reference's")
_COMPARED_CHARACTERS = 300
"""Only the start of a message is compared. The rest is mostly a dump of tensors or of the configuration."""


def signature(case: CaseResult) -> Hashable:
    """A value that is equal for two cases of the same status if they fail alike: same cause, same wrong steps."""
    return _cause_text(case), *_wrong_steps(case)


def cause_key(case: CaseResult) -> str | None:
    """A digest by which a case's cause is followed from night to night. None if no cause is recorded.

    It leaves out the wrong steps, because an error near its limit exceeds it in other steps each night. It never comes
    from the case's `reason`, because editing an `expect` rule in the matrix changes that.
    """
    return hashlib.sha256(ascii(_cause_text(case)).encode()).hexdigest()[:10] if case.cause else None


def cause_changed(old: CaseResult, new: CaseResult) -> bool:
    """Whether both results have a recorded cause, and the two differ."""
    return bool(old.cause and new.cause) and cause_key(old) != cause_key(new)


def why(case: CaseResult) -> str:
    """The cause of a case's status, or else the reason for its outcome. It may contain control characters."""
    if case.cause:
        return f"{case.cause.type}: {case.cause.message}" if case.cause.message else case.cause.type
    return case.reason or "; ".join(case.fallbacks)


def described(case: CaseResult) -> str:
    """The text of `why`, after the names of any workload steps that gave wrong output."""
    steps = ", ".join(_wrong_steps(case))
    return "; ".join(filter(None, [steps and f"wrong in {steps}", why(case)]))


def _cause_text(case: CaseResult) -> str:
    """The cause, without the details that differ each time."""
    if case.cause and _wrong_steps(case):
        message = case.cause.message.removeprefix(f"{case.cause.step}: ")
        if _BEYOND_A_TOLERANCE.search(message):
            return "beyond a tolerance"
        return f"{case.cause.type}: {_QUOTED_OUTPUT.sub('#', message)}"[:_COMPARED_CHARACTERS]
    text = " ".join(why(case).split())[: 4 * _COMPARED_CHARACTERS]
    return INCIDENTAL.sub("#", _VARYING_PARTS.sub("#", text))[:_COMPARED_CHARACTERS]


def _wrong_steps(case: CaseResult) -> list[str]:
    """The workload steps that gave wrong output."""
    if case.status != "wrong_output":
        return []
    if case.judgement and case.judgement.wrong_steps:
        return case.judgement.wrong_steps
    return [case.cause.step] if case.cause and case.cause.step else []
