"""Says which cases should run first, from their earlier results on any runner.

A case is one test of a matrix, and a runner is one CI machine. A case has a verdict if it was really tested, and so was
not skipped, blocked or left unrun. A verdict is `red` if it failed the run.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from datetime import datetime

from harness.results.history import History
from harness.results.reading import was_cut_off
from harness.results.record import LastVerdict, Results


def last_verdicts(history: History) -> dict[str, LastVerdict]:
    """The newest verdict of each case on any runner, by the case's name."""
    found = []
    for cell in history.cells():
        if cell.verdict:
            found.append((cell.verdict.case.name, cell.verdict.as_last_verdict()))
        elif cell.latest and cell.latest.case.last_verdict:
            # The first release stored verdicts without a status. The history ignores those, but they give an order.
            found.append((cell.latest.case.name, cell.latest.case.last_verdict))
    return dict(sorted(found, key=lambda item: item[1].started))


def cut_off(runs: Iterable[Results]) -> set[str]:
    """The names of the cases whose latest start was cut off by the time budget or by the end of the run."""
    latest: dict[str, tuple[datetime, bool]] = {}
    for case in (case for run in runs for case in run.cases):
        if case.started:
            this_time = case.started, was_cut_off(case)
            latest[case.name] = max(this_time, latest.get(case.name, this_time))
    return {name for name, (_, is_cut_off) in latest.items() if is_cut_off}


def most_useful_first(last: LastVerdict | None) -> tuple[bool, float]:
    """A sort key that puts failed cases first, then those that never ran, then those that ran longest ago."""
    return not (last and last.red), last.started.timestamp() if last else -math.inf


def slowest_first(last: LastVerdict | None) -> tuple[bool, float]:
    """A sort key that puts slow cases first. A case that never ran goes before all, since it may be the slowest."""
    return last is not None, -last.duration if last else 0
