"""Each case's last verdict in earlier runs. It orders the work, and bridges the nights in which a case did not run."""

from __future__ import annotations

import math
from collections.abc import Iterable
from datetime import datetime

from harness.results.diff import pair
from harness.results.reading import Setups, has_verdict, is_red, was_cut_off
from harness.results.record import CaseResult, LastVerdict, Results, Speed
from harness.results.slowdowns import timed


def last_verdicts(runs: Iterable[Results]) -> dict[str, LastVerdict]:
    """By the case's name, from whichever runner."""
    found: dict[str, LastVerdict] = {}
    for run in runs:
        for case in run.cases:
            if last := _latest(found.get(case.name), _verdict_of(case, run)):
                found[case.name] = last
    return found


def speeds(run: Results, runner: str | None) -> dict[str, list[Speed]]:
    """By the case's name, the last figures that it had on this runner. Each is of other hardware."""
    setup = Setups(run)
    found: dict[str, list[Speed]] = {}
    for case in run.cases:
        if setup(case).runner == runner and (last := _verdict_of(case, run)) and last.speed:
            found.setdefault(case.name, []).append(last.speed)
    return found


def cut_off(runs: Iterable[Results]) -> set[str]:
    """The names of the cases that the time budget ended the last time that they were started."""
    latest: dict[str, tuple[datetime, bool]] = {}
    for case in (case for run in runs for case in run.cases):
        if case.started:
            this_time = case.started, was_cut_off(case)
            latest[case.name] = max(this_time, latest.get(case.name, this_time))
    return {name for name, (_, ended_by_budget) in latest.items() if ended_by_budget}


def carry_forward(earlier: Iterable[Results], results: Results) -> None:
    """Give each case of `results` that has no verdict the last one that it had."""
    setup = Setups(results)
    for run in earlier:
        earlier_setup = Setups(run)
        for old, new in pair(run, results):
            if old is None or new is None or has_verdict(new):
                continue
            # A pass on another machine says nothing of this one, and would make a regression of its old failure.
            runners = {earlier_setup(old).runner, setup(new).runner} - {None}
            if len(runners) < 2:
                new.last_verdict = _latest(new.last_verdict, _verdict_of(old, run))


def most_useful(last: LastVerdict | None) -> tuple[bool, float]:
    """A sort key: failures, then the cases that were never seen, then those longest unseen."""
    return not (last and last.red), last.started.timestamp() if last else -math.inf


def longest(last: LastVerdict | None) -> tuple[bool, float]:
    """A sort key. A case of unknown length may be the longest of all."""
    return last is not None, -last.duration if last else 0


def _verdict_of(case: CaseResult, run: Results) -> LastVerdict | None:
    """The case's own, or the one that was handed on to it."""
    if not has_verdict(case):
        return case.last_verdict
    return LastVerdict(
        started=case.started or run.started,
        duration=case.duration,
        red=is_red(case),
        status=case.status,
        outcome=case.outcome,
        fallbacks=case.fallbacks,
        unverified=case.unverified,
        flaky=case.flaky,
        speed=timed(case),
    )


def _latest(*verdicts: LastVerdict | None) -> LastVerdict | None:
    return max(filter(None, verdicts), key=_recency, default=None)


def _recency(verdict: LastVerdict) -> tuple[datetime, bool]:
    # The first release handed verdicts on without their status, so of two copies the whole one wins.
    return verdict.started, verdict.status is not None
