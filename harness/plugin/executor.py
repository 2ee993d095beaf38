"""The part of the plugin that runs cases: in an xdist worker, or in pytest itself."""

from __future__ import annotations

import contextlib
import math
import os
import shlex
import time
from collections.abc import Generator, Mapping
from dataclasses import replace
from pathlib import Path

import pytest

from harness.errors import UserError
from harness.judging.failure import Failure
from harness.matrix.cases import sample
from harness.matrix.cases.case import Case, Matrix, conditions_on_packages
from harness.plugin import user_hooks
from harness.plugin.collection import CaseItem, Collection, selected_devices
from harness.plugin.link import Link
from harness.plugin.messages import (
    Agenda,
    CannotGoOn,
    CaseFinished,
    CaseUnderWay,
    Collected,
    PhaseBegan,
    SelectedCase,
    Stop,
)
from harness.plugin.time_limit import TimeLimit
from harness.report.terminal import inert
from harness.report.text import plain
from harness.results.record import CaseResult, MatrixInfo
from harness.results.redact import Redactor
from harness.run.planning.lost_units import LostUnits
from harness.run.process.launcher import engine_python
from harness.run.recording import records
from harness.run.recording.attempts import FinishedCase
from harness.run.session import Options, Session


class Executor:
    def __init__(self, config: pytest.Config, collection: Collection, link: Link, time_limit: TimeLimit) -> None:
        self._config, self._collection, self._link, self._time_limit = config, collection, link, time_limit
        self._session: Session | None = None
        self._stopped_by_hooks: dict[str, Failure] = {}
        self._agenda: Agenda | Stop = Stop(reason="no case runs while collection has errors")
        self._sampled_out: set[str] = set()
        self._to_fetch: list[Case] = []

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
            answer = self._link.tell(CannotGoOn(reason=self._shown(str(error))))
            assert isinstance(answer, Stop)
            self._agenda = answer
        else:
            self._agenda = self._link.ask_for_agenda(collected)
        if isinstance(self._agenda, Agenda):
            self._begin(self._agenda, session.items)
        elif not self._link.remote:  # For a worker, the controller raises it.
            raise pytest.UsageError(self._agenda.reason)

    def _begin(self, agenda: Agenda, items: list[pytest.Item]) -> None:
        assert self._session is not None
        seconds_left = math.inf if agenda.seconds_left is None else agenda.seconds_left
        self._to_fetch = [case for case in self._to_fetch if case.name not in agenda.kept]
        self._session.begin(self._to_fetch, agenda.revisions, time.monotonic() + seconds_left, agenda.speeds)
        if not self._link.remote:  # A worker is handed its cases in order, by their positions in this list.
            ranks = {nodeid: rank for rank, nodeid in enumerate(agenda.order)}
            items.sort(key=lambda item: ranks.get(item.nodeid, -1))

    def _describe(self, items: list[CaseItem]) -> Collected:
        option, matrices = self._config.option, self._collection.matrices.values()
        options = Options(
            python=engine_python(option.matrix_python),
            model=option.matrix_model,
            strict=option.matrix_strict,
            isolate=option.matrix_isolate,
            retries=option.matrix_retries,
            runner=option.matrix_runner,
        )
        for item in items:
            item.case = user_hooks.amended(self._config, item.case)
        packages = {name for matrix in matrices for name in matrix.packages()}
        packages |= conditions_on_packages(item.case.amendment for item in items if item.case.amendment)
        session = self._session = Session(options, packages, LostUnits(self._share_lost))
        for matrix in matrices:
            session.secrets.add_matrix(matrix)
        session.secrets.add(*(item.case.amendment for item in items if item.case.amendment))
        if option.matrix_sample:
            for matrix in matrices:
                chosen = sample.pairwise(matrix.cases, option.matrix_seed)
                self._sampled_out.update(case.name for case in matrix.cases if case.id not in chosen)
        cases = [self._select(item, session) for item in items]
        # A device that was asked for is looked at even if a shard or -k leaves it no case.
        wanted = selected_devices(self._config)
        for matrix in matrices:
            for case in {case.device: case for case in matrix.cases if case.device in wanted}.values():
                session.machine.hardware(case)
        selected = {item.case.name for item in items}
        neighbour_groups = session.neighbour_groups(self._to_fetch)
        return Collected(
            cases=cases,
            matrices={matrix.name: session.secrets.record(self._matrix_info(matrix, selected)) for matrix in matrices},
            environment=session.environment(),
            neighbour_groups={
                item.nodeid: neighbour_groups[item.case.name] for item in items if item.case.name in neighbour_groups
            },
        )

    def _select(self, item: CaseItem, session: Session) -> SelectedCase:
        case, record = item.case, self._blank(item.case)
        if record.left_out:
            return SelectedCase(nodeid=item.nodeid, record=record, obstacle=None)
        # A hook is asked only about a case that could run, so that it can count on the device being there.
        obstacle = session.obstacle(case)
        if not obstacle and (obstacle := user_hooks.obstacle(self._config, case)):
            self._stopped_by_hooks[case.name] = obstacle
        if not obstacle:
            self._to_fetch.append(case)
        return SelectedCase(
            nodeid=item.nodeid, record=record, obstacle=records.status_of(obstacle) if obstacle else None
        )

    def _blank(self, case: Case) -> CaseResult:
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

    def run(self, item: CaseItem) -> CaseResult:
        """Run a case, or replay the one that a resumed run kept, and have it recorded."""
        case, session, agenda = item.case, self._session, self._agenda
        if isinstance(agenda, Stop):
            pytest.exit(agenda.reason, 2)
        assert session is not None
        if case.name in self._sampled_out and case.name not in agenda.kept:
            return self._blank(case)
        try:
            kept = agenda.kept.get(case.name)
            finished = FinishedCase(session.settled(case, kept)) if kept else self._run_anew(item, session, agenda)
        except (OSError, UserError) as error:
            reason = self._shown(f"cannot go on: {error}")
            self._link.tell(CannotGoOn(reason=reason))
            pytest.exit(f"vllm-matrix {reason}", 2)
        finished.record.rerun = self._rerun_command(case)
        answer = self._link.tell(CaseFinished(record=finished.record, logs=finished.logs))
        if isinstance(answer, Stop):
            item.session.shouldstop = answer.reason
        # pytest prints the reason as it is.
        return finished.record.model_copy(update={"reason": inert(plain(finished.record.reason or ""))})

    def _run_anew(self, item: CaseItem, session: Session, agenda: Agenda) -> FinishedCase:
        case = item.case

        def on_progress(so_far: FinishedCase) -> None:
            so_far.record.rerun = self._rerun_command(case)
            self._link.tell(CaseUnderWay(record=so_far.record, logs=so_far.logs))

        def on_phase(phase: str) -> None:
            self._link.tell(PhaseBegan(case=case.name, phase=phase))

        hooks = user_hooks.UserHooks(self._config, case)
        if stopped := self._stopped_by_hooks.get(case.name):
            finished = session.stopped(case, stopped)
        else:
            if self._to_fetch and not session.obstacle(case):
                session.prefetch(self._to_fetch, on_phase)
                self._to_fetch = []
            limit = self._time_limit.start(item)  # Fetching every case's model is no part of this one.
            finished = session.run(case, hooks, on_phase, agenda.durations.get(case.name, 0), on_progress, limit)
        hooks.result(finished.record)
        if hooks.late_failure:
            record = records.spoilt(finished.record, hooks.late_failure)
            finished = replace(finished, record=session.settled(case, record))
        return hooks.attachments.onto(finished, session.redactor(case))

    def _rerun_command(self, case: Case) -> str:
        assert self._session is not None
        option = self._config.option
        # A plugin may be found only there.
        path = self._session.machine.host.env.get("PYTHONPATH")
        words = ["env", f"PYTHONPATH={path}"] if path else []
        words += ["pytest", "-m", "matrix", f"{self._short_path(case.matrix.path)}::{case.id}"]
        words += [
            f"--matrix-{name}={value}" for name in ("python", "model") if (value := vars(option)[f"matrix_{name}"])
        ]
        words += [f"--matrix-{name}" for name in ("strict", "isolate") if vars(option)[f"matrix_{name}"]]
        return self._session.redactor(case).text(shlex.join(words))

    def _share_lost(self, units: Mapping[str, str]) -> Mapping[str, str]:
        return self._link.share_lost({name: self._shown(reason) for name, reason in units.items()})

    def _shown(self, text: str) -> str:
        """Fit for the terminal, also before there is a session."""
        if self._session:
            return inert(plain(self._session.secrets.text(text)))
        redactor = Redactor(os.environ, vars(self._config.option))
        for matrix in self._collection.matrices.values():
            redactor.add_matrix(matrix)
        return inert(plain(redactor.text(text)))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """pytest shows what a hook printed, and puts it into JUnit files."""
        report = yield
        if isinstance(item, CaseItem):
            report.sections = [(title, self._shown(text)) for title, text in report.sections]
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, exitstatus: int) -> None:
        if self._session:
            with contextlib.closing(self._session):
                if exitstatus != pytest.ExitCode.INTERRUPTED:
                    self._session.machine.count_units()
