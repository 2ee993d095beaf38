"""Decides the order of a run's cases and its deadline, from earlier results and the budget.

A case is one test: one combination of a matrix's values. The budget is the time limit of the whole run, from
`--matrix-budget`. The baseline is the results to compare with. A night is the merged results of one round of CI runs. A
case's last verdict is its result in the latest run that really tested it.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

import pytest

from harness.errors import UserError
from harness.plugin.messages import Agenda
from harness.results import archive, ordering, store
from harness.results.history import History
from harness.results.record import CaseResult, Results


class Planner:
    """Makes the `Agenda` for every process that runs cases. Raises `UserError` if `--matrix-history` is unreadable."""

    def __init__(self, config: pytest.Config, baseline: Results | None) -> None:
        option, here = config.option, config.invocation_params.dir
        self._budget_end: float | None = None
        if (budget := option.matrix_budget) is not None:
            # Keep back a little of the budget for stopping the last engine and writing the report.
            self._budget_end = time.monotonic() + budget - min(budget / 20, 10)
        self._sampled = bool(option.matrix_sample)
        self._named_runs = [
            run for path in option.matrix_history or () for run in archive.load_history(here / Path(path).expanduser())
        ]
        if baseline:
            self._named_runs.append(baseline)
        # A slowdown is a regression only if the run measures it twice. To know when to measure again, the run needs
        # the speeds that it will be compared with.
        # Without a baseline those are each case's last verdict's, which `vllm-matrix report --archive` uses.
        self._speeds = History.of_runs([baseline] if baseline else self._named_runs).speeds(option.matrix_runner)
        self._durations: dict[str, float] = {}
        self.order: list[str] = []
        """The node ids of the cases, in the order in which to run them. Empty until `arrange` is called."""

    def earlier_runs(self, report_folders: Iterable[Path]) -> list[Results]:
        """The runs of `--matrix-history` and `--matrix-baseline`, and those that these folders hold, if any."""
        runs = list(self._named_runs)
        for folder in report_folders:
            with contextlib.suppress(UserError):
                runs.append(store.load(folder))
        return runs

    def arrange(self, cases: Mapping[str, CaseResult], earlier: list[Results], distributed: bool) -> None:
        """Choose the order of `cases`, whose keys are node ids.

        With a budget, the most useful cases go first: those that failed, then those that never ran, then those that
        ran longest ago. With xdist (`distributed`) or `--matrix-sample`, the slowest go first, so that workers finish
        together. Any other run keeps the order of its files.
        """
        self.order = list(cases)
        last = ordering.last_verdicts(History.of_runs(earlier))
        if self._budget_end is not None:
            self.order.sort(key=lambda nodeid: ordering.most_useful_first(last.get(cases[nodeid].name)))
            # A case that was running when an earlier run ended goes before all. If it hangs, it then has the time to
            # reach its timeout.
            cut_off = ordering.cut_off(earlier)
            self.order.sort(key=lambda nodeid: cases[nodeid].name not in cut_off)
            self._durations = {name: verdict.duration for name, verdict in last.items()}
        elif distributed or self._sampled:
            self.order.sort(key=lambda nodeid: ordering.slowest_first(last.get(cases[nodeid].name)))

    def agenda(self, kept: dict[str, CaseResult]) -> Agenda:
        """The agenda as of now. `kept` are the results that a resumed run does not repeat."""
        return Agenda(
            order=self.order,
            durations=self._durations,
            kept=kept,
            speeds=self._speeds,
            revisions={model: revision for case in kept.values() for model, revision in case.revisions.items()},
            seconds_left=None if self._budget_end is None else self._budget_end - time.monotonic(),
        )
