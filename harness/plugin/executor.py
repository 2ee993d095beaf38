"""The part of the plugin that runs cases. There is one in each xdist worker, or else one in pytest's own process.

After collection, the executor tells the controller which cases are selected, and gets an `Agenda` back. pytest then
calls `run` for each case. The executor writes no results itself, but sends them to the controller over a `Link`.

A case is one test: one combination of a matrix's values. The controller is the object that records results, in pytest's
main process. The `Agenda` has the order of the cases, the time left, and the results that a resumed run keeps.
`Session` is the harness's object that builds and checks engines, not `pytest.Session`.
"""

from __future__ import annotations

import contextlib
import math
import os
import shlex
import time
from collections.abc import Generator
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from harness.errors import UserError
from harness.judging.failure import Failure
from harness.matrix.cases import sample
from harness.matrix.cases.case import Case, Matrix, conditions_on_packages
from harness.plugin.collection import CaseItem, Collection, selected_devices
from harness.plugin.link import Link
from harness.plugin.messages import (
    Agenda,
    CaseFinished,
    CaseProgress,
    Collected,
    FatalError,
    PhaseBegan,
    SelectedCase,
    StopRun,
)
from harness.plugin.overlap import may_overlap
from harness.plugin.time_limit import TimeLimit
from harness.plugin.user_hooks import HookCaller, UserHooks
from harness.report.terminal import printable
from harness.results.record import CaseResult, MatrixInfo
from harness.run.pipeline import CaseRun, Pipeline
from harness.run.planning.lost_units import LostUnits
from harness.run.process.launcher import engine_python
from harness.run.recording import records
from harness.run.recording.attempts import FinishedCase
from harness.run.reserving.hooks import CaseHooks
from harness.run.session import Options, Session


class Executor:
    def __init__(self, config: pytest.Config, collection: Collection, link: Link, time_limit: TimeLimit) -> None:
        self._config, self._collection, self._link, self._time_limit = config, collection, link, time_limit
        self._hooks = HookCaller(config)
        self._session: Session | None = None
        self._stopped_by_hooks: dict[str, Failure] = {}
        """By case name, why the user's skip hook keeps a case from running."""
        self._agenda: Agenda | StopRun = StopRun(reason="no case runs while collection has errors")
        self._sampled_out: set[str] = set()
        """The names of the cases that `--matrix-sample` leaves out."""
        self._to_fetch: list[Case] = []
        """The cases whose models are downloaded together, before the first case runs."""
        self._pipeline = Pipeline()
        self._next_item: pytest.Item | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Tell the controller what is selected and what this machine has, before xdist hands out any work."""
        items = [item for item in session.items if isinstance(item, CaseItem)]
        option = self._config.option
        try:
            self._collection.check_devices()
            aborting = session.testsfailed and not option.continue_on_collection_errors
            only_lists = option.collectonly or option.setuponly or option.showfixtures or option.show_fixtures_per_test
            if only_lists or aborting or not (items or option.matrix_require):
                return
            collected = self._describe(items)
        except UserError as error:
            answer = self._link.tell(FatalError(reason=printable(str(error))))
            assert isinstance(answer, StopRun)
            self._agenda = answer
        else:
            self._agenda = self._link.ask_for_agenda(collected)
        if isinstance(self._agenda, Agenda):
            self._begin(self._agenda, session.items)
        elif not self._link.remote:  # Under xdist, the controller raises this error.
            raise pytest.UsageError(self._agenda.reason)

    def _begin(self, agenda: Agenda, items: list[pytest.Item]) -> None:
        assert self._session is not None
        seconds_left = math.inf if agenda.seconds_left is None else agenda.seconds_left
        self._to_fetch = [case for case in self._to_fetch if case.name not in agenda.kept]
        budget_end = self._hooks.budget_end = time.monotonic() + seconds_left
        # `revisions` are the model revisions that a resumed run has used, and `speeds` are earlier runs' timings.
        self._session.begin(self._to_fetch, agenda.revisions, budget_end, agenda.speeds)
        if not self._link.remote:  # xdist refers to a worker's items by position, so there the scheduler orders them.
            ranks = {nodeid: rank for rank, nodeid in enumerate(agenda.order)}
            items.sort(key=lambda item: ranks.get(item.nodeid, -1))

    def _describe(self, items: list[CaseItem]) -> Collected:
        """Call the user's settings and skip hooks, probe the devices, and describe the selection for the controller."""
        option, matrices = self._config.option, self._collection.matrices.values()
        options = Options(
            python=engine_python(option.matrix_python),
            model=option.matrix_model,
            strict=option.matrix_strict,  # Also fail a case whose settings were changed or not seen to work.
            isolate=option.matrix_isolate,  # Share no process, engine or compile cache between cases.
            retries=option.matrix_retries,
            runner=option.matrix_runner,  # The name of this CI machine in the results.
        )
        for item in items:
            item.case = self._hooks.with_settings(item.case)
        packages = {name for matrix in matrices for name in matrix.packages()}
        packages |= conditions_on_packages(item.case.hook_settings for item in items if item.case.hook_settings)
        # `LostUnits` lists the cards that stopped working. `share_lost` exchanges that list with the controller.
        session = self._session = Session(options, packages, LostUnits(self._link.share_lost))
        for matrix in matrices:
            session.secrets.add_matrix(matrix)
        session.secrets.add(*(item.case.hook_settings for item in items if item.case.hook_settings))
        if option.matrix_sample:
            for matrix in matrices:
                chosen = sample.pairwise(matrix.cases, option.matrix_seed)  # Enough cases to cover each pair of values.
                self._sampled_out.update(case.name for case in matrix.cases if case.id not in chosen)
        cases = [self._select(item, session) for item in items]
        # Probe every device in --device, even if a shard or -k leaves it no case, since --matrix-require checks it.
        named_devices = selected_devices(self._config)
        for matrix in matrices:
            for case in {case.device: case for case in matrix.cases if case.device in named_devices}.values():
                session.machine.hardware(case)
        selected = {item.case.name for item in items}
        neighbour_groups = session.neighbour_groups(self._to_fetch)  # The cases of a group may share one engine.
        return Collected(
            cases=cases,
            matrices={matrix.name: self._matrix_info(matrix, selected) for matrix in matrices},
            environment=session.environment(),
            neighbour_groups={
                item.nodeid: neighbour_groups[item.case.name] for item in items if item.case.name in neighbour_groups
            },
        )

    def _select(self, item: CaseItem, session: Session) -> SelectedCase:
        """Describe one case for the controller. Its obstacle is why it cannot run on this machine, if it cannot."""
        case, record = item.case, self._blank(item.case)
        if record.left_out:  # `--matrix-sample` did not choose this case.
            return SelectedCase(nodeid=item.nodeid, record=record, obstacle=None)
        # The skip hook is called only for a case that could run, so the hook can assume that the device is there.
        obstacle = session.obstacle(case)
        if not obstacle and (obstacle := self._hooks.why_not_run(case)):
            self._stopped_by_hooks[case.name] = obstacle  # `run` reports it when the case's turn comes.
        if not obstacle:
            self._to_fetch.append(case)
        return SelectedCase(
            nodeid=item.nodeid, record=record, obstacle=records.status_of(obstacle) if obstacle else None
        )

    def _blank(self, case: Case) -> CaseResult:
        """The record of a case that has not run."""
        assert self._session is not None
        record = self._session.blank(case)
        if case.name in self._sampled_out:
            record.left_out, record.reason, record.outcome = "sample", "left out of the pairwise sample", "skipped"
        return record

    def _matrix_info(self, matrix: Matrix, selected: set[str]) -> MatrixInfo:
        return MatrixInfo(
            path=self._short_path(matrix.path),
            description=matrix.file.description,
            axes={axis: list(labels) for axis, labels in matrix.axes.items()},
            deselected=[case.id for case in matrix.cases if case.name not in selected],
        )

    def _short_path(self, path: Path) -> str:
        here = self._config.invocation_params.dir
        return os.path.relpath(path, here) if path.is_relative_to(here) else str(path)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, nextitem: pytest.Item | None) -> None:
        self._next_item = nextitem

    def run(self, item: CaseItem) -> CaseResult:
        """Run a case and have its result stored. For a case that a resumed run keeps, report the kept result."""
        case, session, agenda = item.case, self._session, self._agenda
        if isinstance(agenda, StopRun):
            pytest.exit(agenda.reason, 2)
        assert session is not None
        if case.name in self._sampled_out and case.name not in agenda.kept:
            return self._blank(case)
        try:
            kept = agenda.kept.get(case.name)
            # `settled` gives a kept result the pytest outcome that follows from this run's options and expectations.
            finished = (
                FinishedCase(session.settled(case, kept)) if kept else self._run_with_hooks(item, session, agenda)
            )
        except (OSError, UserError) as error:
            reason = printable(f"cannot go on: {error}")
            self._link.tell(FatalError(reason=reason))
            pytest.exit(f"vllm-matrix {reason}", 2)
        finished.record.rerun = self._rerun_command(case)
        answer = self._link.tell(CaseFinished(record=finished.record, logs=finished.logs))
        if isinstance(answer, StopRun):
            item.session.shouldstop = answer.reason
        return finished.record.model_copy(update={"reason": printable(finished.record.reason or "")})

    def _run_with_hooks(self, item: CaseItem, session: Session, agenda: Agenda) -> FinishedCase:
        case = item.case
        hooks = UserHooks(self._hooks, case)
        if stopped := self._stopped_by_hooks.get(case.name):
            finished = session.stopped(case, stopped)
        else:
            if self._to_fetch and not session.obstacle(case):
                session.prefetch(self._to_fetch, partial(self._tell_phase, case))
                self._to_fetch = []
            limit = self._time_limit.start(item)  # It starts only now, since the fetch above is for all cases.
            following = self._to_begin_beside(item, session, agenda) if limit == math.inf else None
            finished = self._pipeline.run(self._case_run(case, hooks, session, agenda, limit), following)

        def with_hook_outcomes() -> FinishedCase:
            record = finished.record
            if hooks.late_failure:  # A teardown or result hook raised an error, or ran too long.
                record = session.settled(case, records.after_hook_error(record, hooks.late_failure))
            return hooks.attachments.onto(replace(finished, record=record))

        if self._hooks.is_implemented("pytest_matrix_case_result"):
            # Store the result first, so that it is kept even if the run is killed while the hook runs.
            self._tell_progress(case, with_hook_outcomes())
            hooks.result(finished.record)
        return with_hook_outcomes()

    def _to_begin_beside(self, item: CaseItem, session: Session, agenda: Agenda) -> CaseRun | None:
        """The case that follows `item` in this process, if the two may be in progress at once."""
        following = self._next_item
        if not isinstance(following, CaseItem):
            return None
        name = following.case.name
        if name in agenda.kept or name in self._sampled_out or name in self._stopped_by_hooks:
            return None
        if not all(may_overlap(each) and session.may_overlap(each.case) for each in (item, following)):
            return None
        return self._case_run(following.case, CaseHooks(), session, agenda, limit=math.inf)

    def _case_run(self, case: Case, hooks: CaseHooks, session: Session, agenda: Agenda, limit: float) -> CaseRun:
        run = partial(session.run, case, hooks, last_duration=agenda.durations.get(case.name, 0), limit=limit)
        return CaseRun(case.name, run, partial(self._tell_phase, case), partial(self._tell_progress, case))

    def _tell_phase(self, case: Case, phase: str) -> None:
        self._link.tell(PhaseBegan(case=case.name, phase=phase))

    def _tell_progress(self, case: Case, so_far: FinishedCase) -> None:
        so_far.record.rerun = self._rerun_command(case)
        self._link.tell(CaseProgress(record=so_far.record, logs=so_far.logs))

    def _rerun_command(self, case: Case) -> str:
        """A shell command that runs this case alone, with the options of this run."""
        assert self._session is not None
        option = self._config.option
        # The engine may need PYTHONPATH to find a plugin.
        path = self._session.machine.host.env.get("PYTHONPATH")
        command = ["env", f"PYTHONPATH={path}"] if path else []
        command += ["pytest", "-m", "matrix", f"{self._short_path(case.matrix.path)}::{case.id}"]
        command += [
            f"--matrix-{name}={value}" for name in ("python", "model") if (value := vars(option)[f"matrix_{name}"])
        ]
        command += [f"--matrix-{name}" for name in ("strict", "isolate") if vars(option)[f"matrix_{name}"]]
        return shlex.join(command)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Make what a hook printed safe to show, since pytest prints it with a failure."""
        report = yield
        if isinstance(item, CaseItem):
            report.sections = [(title, printable(text)) for title, text in report.sections]
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, exitstatus: int) -> None:
        self._pipeline.stop()
        if self._session:
            with contextlib.closing(self._session):
                if exitstatus != pytest.ExitCode.INTERRUPTED:
                    self._session.machine.check_for_lost_units()
