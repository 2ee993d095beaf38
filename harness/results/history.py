"""Finds the last verdict that each case had in earlier runs.

The last verdict has two uses. It decides which cases run first. And if a case did not run last night, tonight's verdict
is compared with it, so that a regression is still seen.

A case is one test of a matrix. It has a verdict if it was really tested, and so was not skipped, blocked or left unrun.
A verdict is `red` if it failed the run. A runner is one CI machine. `Setups` tells which runner a case ran on.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from datetime import datetime

from harness.results.diff import pair
from harness.results.reading import Setups, has_verdict, is_red, was_cut_off
from harness.results.record import CaseResult, LastVerdict, Results, Speed
from harness.results.slowdowns import timed


def last_verdicts(runs: Iterable[Results]) -> dict[str, LastVerdict]:
    """The newest verdict of each case on any runner, by the case's name."""
    found: dict[str, LastVerdict] = {}
    for run in runs:
        for case in run.cases:
            if last := _latest(found.get(case.name), _verdict_of(case, run)):
                found[case.name] = last
    return found


def speeds(run: Results, runner: str | None) -> dict[str, list[Speed]]:
    """The last measured speeds of each case on this runner, by name. A case has one for each kind of hardware."""
    setup = Setups(run)
    found: dict[str, list[Speed]] = {}
    for case in run.cases:
        if setup(case).runner == runner and (last := _verdict_of(case, run)) and last.speed:
            found.setdefault(case.name, []).append(last.speed)
    return found


def cut_off(runs: Iterable[Results]) -> set[str]:
    """The names of the cases whose latest start was cut off by the time budget or by the end of the run."""
    latest: dict[str, tuple[datetime, bool]] = {}
    for case in (case for run in runs for case in run.cases):
        if case.started:
            this_time = case.started, was_cut_off(case)
            latest[case.name] = max(this_time, latest.get(case.name, this_time))
    return {name for name, (_, is_cut_off) in latest.items() if is_cut_off}


def carry_forward(earlier: Iterable[Results], results: Results) -> None:
    """Set `last_verdict` on each case of `results` that has no verdict, from the `earlier` runs."""
    setup = Setups(results)
    for run in earlier:
        earlier_setup = Setups(run)
        for old, new in pair(run, results):
            if old is None or new is None or has_verdict(new):
                continue
            # A pass on another runner must not be used: this runner's old failure would then look like a regression.
            runners = {earlier_setup(old).runner, setup(new).runner} - {None}
            if len(runners) < 2:
                new.last_verdict = _latest(new.last_verdict, _verdict_of(old, run))


def most_useful_first(last: LastVerdict | None) -> tuple[bool, float]:
    """A sort key that puts failed cases first, then those that never ran, then those that ran longest ago."""
    return not (last and last.red), last.started.timestamp() if last else -math.inf


def slowest_first(last: LastVerdict | None) -> tuple[bool, float]:
    """A sort key that puts slow cases first. A case that never ran goes before all, since it may be the slowest."""
    return last is not None, -last.duration if last else 0


def _verdict_of(case: CaseResult, run: Results) -> LastVerdict | None:
    """The case's verdict in this run or, if it has none, the earlier one that it carries."""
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
    # The first release of vllm-matrix stored verdicts without a status. Of two copies, the one with a status wins.
    return verdict.started, verdict.status is not None
