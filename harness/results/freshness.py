"""Tells tonight's runs from old ones that are still lying in a results folder.

On a machine that keeps its folders, a runner that did not run tonight leaves last night's results in place. They must
not satisfy `--expect-runner`, and they must not pull tonight into an old night of the archive.

A night is a group of runs that are reported together. "Tonight" is the night that is being reported, and the archive is
the folder of earlier nights. A runner is one CI machine. `NIGHT` is the longest time between the starts of one night's
runs.
"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta

from harness.results.merge import NIGHT
from harness.results.reading import PREVIOUS_DAY, parts_of
from harness.results.record import Results

LONGEST_WAIT = timedelta(hours=25)
"""How long a report may come after its runs. GitHub keeps the job of an offline runner in its queue for 24 hours."""


def run_ids(runs: Sequence[Results]) -> set[str]:
    """The id of every run among these results, including the runs inside merged results."""
    return {part.run for results in runs for part in parts_of(results)}


def from_an_earlier_night(run: Results, newest: Results, archived: Sequence[Results], together: bool) -> bool:
    """Whether `run` is too old to share a night with the run `newest`.

    A run that is in one of the `archived` nights stays with that night, however late in it the run started. Any other
    run gets more time, because a runner can wait for many hours in a CI queue while the report waits for it. With
    `together` (`--together`), such a run is never too old.
    """
    for night in archived:
        if run_ids([night]) & run_ids([run]):
            return not run_ids([night]) & run_ids([newest]) and newest.started - night.started >= NIGHT
    return not together and newest.started - run.started >= PREVIOUS_DAY and run.last_activity < newest.started


def nothing_is_new(runs: Sequence[Results], archived: Sequence[Results], now: datetime, together: bool) -> bool:
    """Whether even the newest runs of a folder are too old to be tonight's."""
    if run_ids(runs) <= run_ids(archived):
        return ended_before(runs, now - NIGHT)
    return not together and ended_before(runs, now - LONGEST_WAIT)


def ended_before(runs: Sequence[Results], time: datetime) -> bool:
    """Whether nothing has happened in any of these runs since `time`."""
    return all(run.last_activity < time for run in runs)
