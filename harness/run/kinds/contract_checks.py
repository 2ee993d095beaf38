"""Compares the results of calling a plugin's code with the `check` section of the test case's settings.

`Seen` has those results: values, environment variables, and log lines as pairs of level and message.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from harness.child.protocol.contract import ContractReport
from harness.matrix.schema.contract import ContractCheck, LogLine

MAX_SHOWN = 400
"""The most characters of one value that a message shows."""
MAX_LINES = 5
"""The most log lines that a message shows."""


def differences(check: ContractCheck, seen: ContractReport) -> Iterator[str]:
    """Yield a sentence for each check that fails."""
    for found in seen.values:
        if found.error:
            yield f"{found.path} should be {_shown(found.expected)}, and cannot be read: {found.error}"
        elif not _equal(found.value, found.expected):
            yield f"{found.path} is {_shown(found.value)}, and should be {_shown(found.expected)}"
    for name, expected in check.env.items():
        if seen.variables[name] != expected:
            yield f"the variable {name} is {_shown(seen.variables[name])}, and should be {_shown(expected)}"
    logs = seen.logs
    unexpected = [logged for logged in logs if not any(line.fits(*logged) for line in check.logs)]
    for line in check.logs:
        if not any(line.fits(*logged) for logged in logs):
            yield f"{_describe(line)} should be logged, and there is {_lines(unexpected) or 'no other line'}"
    if forbidden := [logged for logged in unexpected if any(line.fits(*logged) for line in check.no_logs)]:
        yield f"{_lines(forbidden)} should not be logged"


def _equal(found: Any, expected: Any) -> bool:
    """Python's equality, except that true is not 1."""
    if isinstance(found, list) and isinstance(expected, list):
        return len(found) == len(expected) and all(map(_equal, found, expected))
    if isinstance(found, dict) and isinstance(expected, dict):
        return found.keys() == expected.keys() and all(_equal(found[key], expected[key]) for key in found)
    return bool(found == expected) and isinstance(found, bool) == isinstance(expected, bool)


def _shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= MAX_SHOWN else text[:MAX_SHOWN] + "..."


def _describe(line: LogLine) -> str:
    return f"a line{' at level ' if line.level else ''}{' or '.join(line.level)} that matches {line.match!r}"


def _lines(logs: list[tuple[str, str]]) -> str:
    warnings_first = sorted(logs, key=lambda logged: logged[0] in ("debug", "info", "print"))
    return ", ".join(f"{level} {_shown(message)}" for level, message in warnings_first[:MAX_LINES])
