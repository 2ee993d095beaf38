"""Decides whether two failed cases have the same cause.

The report's groups of failures, the diff and the history all use this module, so that they agree.

A case is one test of a matrix. Its `cause` is the error that made it fail, and its `reason` explains its pytest
outcome. Its workload is the requests that it sends and the check of their output. A step is a named part of a workload.
"""

from __future__ import annotations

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
_COMPARED_CHARACTERS = 300
"""Only the start of a message is compared. The rest is mostly a dump of tensors or of the configuration."""


def signature(case: CaseResult) -> Hashable:
    """A value that is equal for two cases of the same status if they have the same cause."""
    if steps := _wrong_steps(case):
        return tuple(steps)
    text = " ".join(why(case).split())[: 4 * _COMPARED_CHARACTERS]
    return INCIDENTAL.sub("#", _VARYING_PARTS.sub("#", text))[:_COMPARED_CHARACTERS]


def cause_changed(old: CaseResult, new: CaseResult) -> bool:
    """Whether both results have a recorded cause, and the two differ.

    A case's `reason` is not compared, because editing an `expect` rule in the matrix changes it.
    """
    recorded = all(case.cause or _wrong_steps(case) for case in (old, new))
    return recorded and signature(old) != signature(new)


def why(case: CaseResult) -> str:
    """The cause of a case's status, or else the reason for its outcome. It may contain control characters."""
    if case.cause:
        return f"{case.cause.type}: {case.cause.message}" if case.cause.message else case.cause.type
    return case.reason or "; ".join(case.fallbacks)


def described(case: CaseResult) -> str:
    """The text of `why`, after the names of any workload steps that gave wrong output."""
    steps = ", ".join(_wrong_steps(case))
    return "; ".join(filter(None, [steps and f"wrong in {steps}", why(case)]))


def _wrong_steps(case: CaseResult) -> list[str]:
    """The workload steps that gave wrong output. They identify the cause, since the message quotes varying tokens."""
    if case.status != "wrong_output":
        return []
    if case.judgement and case.judgement.wrong_steps:
        return case.judgement.wrong_steps
    return [case.cause.step] if case.cause and case.cause.step else []
