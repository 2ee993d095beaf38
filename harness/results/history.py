"""What earlier nights say about which cases to run first."""

from __future__ import annotations

import math
from collections.abc import Iterable

from harness.results.reading import has_verdict, is_red
from harness.results.record import LastVerdict, Results

History = dict[str, LastVerdict]


def last_verdicts(runs: Iterable[Results]) -> History:
    history: History = {}
    for case in (case for run in runs for case in run.cases):
        last = case.last_verdict
        if has_verdict(case) and case.started:
            last = LastVerdict(started=case.started, duration=case.duration, red=is_red(case))
        if last and (case.name not in history or last.started > history[case.name].started):
            history[case.name] = last
    return history


def most_useful(last: LastVerdict | None) -> tuple[bool, float]:
    """A sort key: failures, then the cases that were never seen, then those longest unseen."""
    return not (last and last.red), last.started.timestamp() if last else -math.inf


def longest(last: LastVerdict | None) -> tuple[bool, float]:
    """A sort key. A case of unknown length may be the longest of all."""
    return last is not None, -last.duration if last else 0
