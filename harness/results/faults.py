"""Says whether two results show one fault. Failure groups, the diff and the history all ask here, so they agree."""

from __future__ import annotations

import re
from collections.abc import Hashable

from harness.results.reading import INCIDENTAL
from harness.results.record import CaseResult

# What else differs from night to night while the fault stays. Other numbers count, such as a signal's or a head size.
_CIRCUMSTANCE = re.compile(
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
_TELLING_CHARACTERS = 300
"""What follows in a long message is mostly a dump of tensors or of the configuration."""


def signature(case: CaseResult) -> Hashable:
    """Equal for the results of one status that have one cause."""
    if steps := _wrong_steps(case):
        return tuple(steps)
    text = " ".join(why(case).split())[: 4 * _TELLING_CHARACTERS]
    return INCIDENTAL.sub("#", _CIRCUMSTANCE.sub("#", text))[:_TELLING_CHARACTERS]


def cause_changed(old: CaseResult, new: CaseResult) -> bool:
    """Whether both results have a cause on record, and not the same one. A `reason` is none, as a rule rewords it."""
    recorded = all(case.cause or _wrong_steps(case) for case in (old, new))
    return recorded and signature(old) != signature(new)


def why(case: CaseResult) -> str:
    """The cause of a case's status, or else the reason for its outcome. Not yet made `plain`."""
    if case.cause:
        return f"{case.cause.type}: {case.cause.message}" if case.cause.message else case.cause.type
    return case.reason or "; ".join(case.fallbacks)


def described(case: CaseResult) -> str:
    """`why`, led by the steps that went wrong, since those are what tell two wrong outputs apart."""
    steps = ", ".join(_wrong_steps(case))
    return "; ".join(filter(None, [steps and f"wrong in {steps}", why(case)]))


def _wrong_steps(case: CaseResult) -> list[str]:
    """The message of a wrong output quotes tokens and figures that vary, so its steps stand for its cause."""
    if case.status != "wrong_output":
        return []
    if case.judgement and case.judgement.wrong_steps:
        return case.judgement.wrong_steps
    return [case.cause.step] if case.cause and case.cause.step else []
