"""Which of a case's fallbacks a rule lists: a changed value under `effective`, and any other under `fallbacks`."""

from __future__ import annotations

import re
from collections.abc import Sequence

from harness.matrix.schema.matrix_file import Rule
from harness.results.record import CaseResult, Expected


def changed_name(case: CaseResult, line: str) -> str | None:
    """The requested key whose change a line reports. None for any other fallback, such as a logged one."""
    name = line.partition(":")[0]
    return name if name in case.requested else None


def others(case: CaseResult) -> list[str]:
    """The fallbacks that are no changed value."""
    return [line for line in case.fallbacks if not changed_name(case, line)]


def unlisted(case: CaseResult, rule: Rule | Expected) -> list[str]:
    """The fallbacks that the rule says nothing of."""

    def listed(line: str) -> bool:
        if name := changed_name(case, line):
            return name in rule.effective
        return any(_finds(pattern, line) for pattern in rule.fallbacks)

    return [line for line in case.fallbacks if not listed(line)]


def unexpected(case: CaseResult) -> list[str]:
    """The fallbacks that the case's rule did not list, or else all of them."""
    return (case.expected and unlisted(case, case.expected)) or case.fallbacks


def unseen(case: CaseResult, patterns: Sequence[str]) -> list[str]:
    """The patterns that find none of the case's fallbacks."""
    lines = others(case)
    return [pattern for pattern in patterns if not any(_finds(pattern, line) for line in lines)]


def _finds(pattern: str, line: str) -> bool:
    try:
        # A logged message may run over several lines.
        return re.search(pattern, line, re.DOTALL) is not None
    except re.error:  # Masking a secret in stored results can spoil a pattern.
        return False
