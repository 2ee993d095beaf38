"""Matches a case's fallbacks against an `expect` rule.

A case is one test of a matrix, and the matrix's `expect` rules say what result it should have. A fallback means that
vLLM ran something other than what the case asked for.

A fallback is a line of text, of one of two kinds. A changed value, such as `cudagraph_mode: FULL -> NONE`, is listed
under the rule's `effective`. Any other, such as a warning in the log, is listed by a pattern under its `fallbacks`.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from harness.matrix.schema.matrix_file import Rule
from harness.results.record import CaseResult, Expected

LOGGED = "logged: "
"""The start of a fallback line that was found in the engine's log."""


def changed_name(case: CaseResult, line: str) -> str | None:
    """The name of the setting whose changed value the fallback `line` reports. None if it reports no such value."""
    name = line.partition(":")[0]
    return name if name in case.requested else None


def without_changed_values(case: CaseResult) -> list[str]:
    """The case's fallbacks that do not report a changed value."""
    return [line for line in case.fallbacks if not changed_name(case, line)]


def unlisted(case: CaseResult, rule: Rule | Expected) -> list[str]:
    """The case's fallbacks that the rule does not list. `Expected` is a result's stored copy of its `Rule`."""

    def listed(line: str) -> bool:
        if name := changed_name(case, line):
            return name in rule.effective
        return any(_matches(pattern, line) for pattern in rule.fallbacks)

    return [line for line in case.fallbacks if not listed(line)]


def to_reproduce(case: CaseResult) -> list[str]:
    """The fallbacks that a reproduction of this case must show.

    Those that the case's rule did not list made the test fail, so they are chosen. If there are none, all are chosen.
    """
    return (case.expected and unlisted(case, case.expected)) or case.fallbacks


def unseen(case: CaseResult, patterns: Sequence[str]) -> list[str]:
    """Those of `patterns` that match none of the case's fallbacks."""
    lines = without_changed_values(case)
    return [pattern for pattern in patterns if not any(_matches(pattern, line) for line in lines)]


def _matches(pattern: str, line: str) -> bool:
    try:
        # A logged message may run over several lines.
        return re.search(pattern, line, re.DOTALL) is not None
    except re.error:
        # When results are saved, each secret is replaced with `***`. That can make a saved pattern invalid.
        return False
