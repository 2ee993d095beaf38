"""Decides the order of a run's cases and its deadline, from earlier results and the budget."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

import pytest

from harness.errors import UserError
from harness.plugin.messages import Agenda
from harness.results import archive, history, store
from harness.results.record import CaseResult, Results


class Planner:
    def __init__(self, config: pytest.Config, baseline: Results | None) -> None:
        option, here = config.option, config.invocation_params.dir
        self._budget_end: float | None = None
        if (budget := option.matrix_budget) is not None:
            # Ending the last engine and writing the report take a moment too.
            self._budget_end = time.monotonic() + budget - min(budget / 20, 10)
        self._sampled = bool(option.matrix_sample)
        self._named_runs = [archive.load_night(here / Path(path).expanduser()) for path in option.matrix_history or ()]
        if baseline:
            self._named_runs.append(baseline)
        # `report --archive` compares with the latest night, so that is what a run without a baseline must confirm.
        compared = baseline or max(self._named_runs, key=lambda run: run.started, default=None)
        self._speeds = history.speeds(compared, option.matrix_runner) if compared else {}
        self._durations: dict[str, float] = {}
        self.order: list[str] = []
        """Node ids. Empty until `arrange`."""

    def earlier_runs(self, report_folders: Iterable[Path]) -> list[Results]:
        """Those that the options name, and those in the folders. A folder need not hold any."""
        runs = list(self._named_runs)
        for folder in report_folders:
            with contextlib.suppress(UserError):
                runs.append(store.load(folder))
        return runs

    def arrange(self, cases: Mapping[str, CaseResult], earlier: list[Results], distributed: bool) -> None:
        """Order `cases`, which are by node id. A plain run keeps the order of its files."""
        self.order = list(cases)
        last = history.last_verdicts(earlier)
        if self._budget_end is not None:
            self.order.sort(key=lambda nodeid: history.most_useful(last.get(cases[nodeid].name)))
            # One that hangs would otherwise be last each night, and never reach its own deadline.
            cut_off = history.cut_off(earlier)
            self.order.sort(key=lambda nodeid: cases[nodeid].name not in cut_off)
            self._durations = {name: verdict.duration for name, verdict in last.items()}
        elif distributed or self._sampled:
            self.order.sort(key=lambda nodeid: history.longest(last.get(cases[nodeid].name)))

    def agenda(self, kept: dict[str, CaseResult]) -> Agenda:
        return Agenda(
            order=self.order,
            durations=self._durations,
            kept=kept,
            speeds=self._speeds,
            revisions={model: revision for case in kept.values() for model, revision in case.revisions.items()},
            seconds_left=None if self._budget_end is None else self._budget_end - time.monotonic(),
        )
