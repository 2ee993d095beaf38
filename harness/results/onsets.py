"""Finds the night on which each failure began, and what changed in its environment on that night.

A cell is one case (test) on one runner (CI machine). A night is a group of runs that are reported together. A result is
a verdict if the case was really tested. A cell's `onsets` have the first night of each cause since it last passed. So a
night with another cause, or with no verdict, does not make an old failure new.
"""

from __future__ import annotations

from collections.abc import Sequence

from harness.results.cells import Cell, Result
from harness.results.environments import changes_between
from harness.results.faults import cause_key
from harness.results.reading import has_verdict, is_red
from harness.results.record import CaseResult, Onset

MOST_CAUSES = 10
"""A cell keeps this many onsets, since a message that differs each night would otherwise add one each night."""


def fails(case: CaseResult) -> bool:
    """Whether the case was tested and failed, either failing the run or as the matrix expects."""
    return has_verdict(case) and (is_red(case) or case.outcome == "xfailed")


def onset_of(case: CaseResult, onsets: Sequence[Onset]) -> Onset | None:
    """The onset that has the status and cause of this failure. A cause that is not recorded matches any."""
    cause = cause_key(case)
    same_status = (onset for onset in onsets if onset.status == case.status)
    return next((onset for onset in same_status if None in (cause, onset.cause) or cause == onset.cause), None)


def after(cell: Cell, verdict: Result) -> tuple[Onset, ...]:
    """The cell's onsets once it has this new verdict."""
    if not fails(verdict.case):
        return ()
    # Stored onsets may reach further back than the nights that are still known.
    stored = tuple(verdict.case.onsets)
    if stored and (cell.verdict is None or (cell.onsets and stored[0].night <= cell.onsets[0].night)):
        return stored
    if onset_of(verdict.case, cell.onsets):
        return cell.onsets
    before = cell.verdict
    onset = Onset(
        night=verdict.night,
        status=verdict.case.status,
        cause=cause_key(verdict.case),
        or_earlier=before is None,
        last_ran=before.night if before and before is not cell.latest else None,
        changes=changes_between(before, verdict) if before else None,
    )
    return (*cell.onsets[: MOST_CAUSES - 1], onset)
