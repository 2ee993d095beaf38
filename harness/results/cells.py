"""The values that the history is made of.

A case is one test of a matrix, and a runner is one CI machine. A cell is one case on one runner, followed from night to
night. A night is a group of runs that are reported together. A result is a verdict if the case was really tested, and
so its status is not `skipped`, `blocked` or `not_run`. A cell's setup is its runner, hardware and versions.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from harness.results.reading import Setup, Setups, is_red, parts_of, setup_on
from harness.results.record import CaseResult, Environment, LastVerdict, Onset, Results
from harness.results.slowdowns import timed


class Result(NamedTuple):
    """One result of a case, with where and when it ran."""

    case: CaseResult
    setup: Setup
    environment: Environment | None
    night: datetime
    """When its night started."""
    started: datetime
    """When the case started or, if that is not recorded, its run."""

    def as_last_verdict(self) -> LastVerdict:
        case = self.case
        return LastVerdict(
            started=self.started,
            duration=case.duration,
            red=is_red(case),
            status=case.status,
            outcome=case.outcome,
            fallbacks=case.fallbacks,
            unverified=case.unverified,
            flaky=case.flaky,
            speed=timed(case),
        )


@dataclass(eq=False, slots=True)
class Cell:
    """What is known of one case on one runner. A runner that tests several versions in a night has a cell for each."""

    setup: Setup
    """Where its last verdict ran or, if it never had one, its latest result."""
    verdict: Result | None = None
    """Its last verdict, however long ago."""
    latest: Result | None = None
    """Its result on the latest night, if that night has one."""
    onsets: tuple[Onset, ...] = ()
    """If its last verdict is a failure: the first night of each cause since it last passed, oldest first."""
    lost: bool = False
    """Whether it has stopped running since its last verdict, and not on purpose. That is reported only once."""


def results_of(night: Results) -> Iterator[Result]:
    """Each of the night's own results."""
    setup_of = Setups(night)
    environments = {environment.id: environment for environment in night.environments}
    run_started = {part.runner: part.started for part in sorted(parts_of(night), key=lambda part: part.started)}
    for case in night.cases:
        setup = setup_of(case)
        started = case.started or run_started.get(setup.runner, night.started)
        yield Result(case, setup, environments.get(case.environment or ""), night.started, started)


def carried_by(night: Results) -> Iterator[tuple[Result, bool]]:
    """Each verdict that the night carries from earlier nights, with whether its cell is `lost`."""
    for group in night.earlier_verdicts:
        for case in group.cases:
            setup = setup_on(group.environment, case.device, group.runner)
            yield Result(case, setup, group.environment, group.night, case.started or group.night), group.lost
