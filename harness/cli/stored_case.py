"""The arguments and output that `reproduce`, `shrink` and `recheck` share. Each works on one case of a results file.

A case is one test: one combination of a matrix's values.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from harness.errors import UserError
from harness.report.text import one_line
from harness.results.faults import why
from harness.results.reading import display_status
from harness.results.record import CaseResult
from harness.triage.outcome import FAILURES
from harness.triage.stored_case import StoredCase, find


def add_case(parser: argparse.ArgumentParser) -> None:
    """Declare the two arguments that name a case."""
    parser.add_argument("results", type=Path, metavar="RESULTS", help="a results file or a report folder")
    parser.add_argument("case", metavar="CASE", help="a case's id, or any part of it that only one case has")


def failing_case(args: argparse.Namespace) -> StoredCase:
    """The case that the arguments name. Raises `UserError` if it did not fail."""
    stored = find(args.results, args.case)
    if stored.record.status not in FAILURES:
        raise UserError(f"{stored.record.name} is {display_status(stored.record)}, so there is no failure to show")
    return stored


def at_least_one(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def status_and_reason(record: CaseResult) -> str:
    """The case's status and its reason, on one line."""
    return ": ".join(filter(None, [display_status(record), one_line(why(record))]))
