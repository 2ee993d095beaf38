"""Tries single cases outside pytest, each on an engine of its own, and none of them twice."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from harness.child.protocol.engine import WorkloadSpec
from harness.child.protocol.reference import LayerErrors, LayerQuestion
from harness.judging.failure import NoVerdict
from harness.judging.workload import Workload
from harness.matrix.cases.case import Case
from harness.models import FetchedModels
from harness.results.record import Environment
from harness.results.redact import Redactor
from harness.run.attempt import attempt, interim
from harness.run.context import Context
from harness.run.deciding import expectation
from harness.run.diagnosis.doctor import Doctor
from harness.run.kinds.protocol import Services
from harness.run.observing.observation import Observation
from harness.run.planning.machine import Machine
from harness.run.planning.models import ModelFetcher
from harness.run.planning.plan import make_plan
from harness.run.process.clock import Clock
from harness.run.process.launcher import Launcher
from harness.run.process.log import Log
from harness.run.recording import records
from harness.run.recording.attempts import AttemptResult, FinishedCase, finish
from harness.run.references.transformers import TransformersProcess, reference_job
from harness.run.reserving.hooks import CaseHooks
from harness.run.reuse.layer import Forking, Isolation


class SingleCaseRunner:
    def __init__(
        self, python: str, packages: Collection[str], revisions: Mapping[str, str], budget_end: float = math.inf
    ) -> None:
        """Models are fetched at these `revisions`. `budget_end` is monotonic."""
        self._launcher = launcher = Launcher(python)
        self.scratch = launcher.scratch
        self.machine = Machine(launcher, packages)
        self.secrets = Redactor(self.machine.host.env)
        self._models = ModelFetcher(launcher)
        self._models.pinned.update(revisions)
        self._forking = Forking(launcher)
        self._isolated = Services(
            Isolation(launcher), TransformersProcess(launcher, self.machine.host.env), Doctor(launcher)
        )
        self._budget_end = budget_end

    def close(self) -> None:
        self._isolated.transformers.close()
        self._forking.forks.stop()
        self._launcher.close()

    def environment(self) -> Environment:
        return self.secrets.record(self.machine.describe(None))

    def once(
        self,
        case: Case,
        isolated: bool = False,
        workload: Workload | None = None,
        on_answer: Callable[[AttemptResult], list[WorkloadSpec]] | None = None,
    ) -> AttemptResult:
        """`workload` runs in place of the case's own. `on_answer` hears how each went, and may give the engine more.

        Raises `OverBudget`. Nothing in what it returns is masked.
        """
        self.secrets.add_matrix(case.matrix)
        record, clock = records.blank(case), Clock(budget_end=self._budget_end)
        services = self._isolated if isolated else replace(self._isolated, layer=self._forking)

        def more_work(context: Context, observation: Observation) -> list[WorkloadSpec]:
            return on_answer(interim(record, context, services, observation)) if on_answer else []

        try:
            plan = make_plan(case, self.machine, None)
            models = self._models.fetch(plan, clock)
        except NoVerdict as none:
            return AttemptResult(records.stopped(record, none.failure), "")
        record = records.fetched(records.planned(record, plan), plan, models)
        log, host_lock = Log(plan.settings.fallback_logs), services.host_lock(plan, clock)
        context = Context(
            plan,
            models,
            clock,
            log,
            CaseHooks(),
            host_lock,
            workload=workload,
            more_work=more_work if workload and on_answer else None,
        )
        tried = attempt(record, context, services)
        expectation.settle(tried.record, None, strict=False)
        if not tried.details or tried.details.observation.cut_off():
            clock.check()
        return tried

    def finished(self, tried: AttemptResult) -> FinishedCase:
        """With its script, and masked."""
        finished = finish([tried], 0, self.secrets)
        return replace(finished, record=self.secrets.record(finished.record))

    def layer_errors(self, models: FetchedModels, question: LayerQuestion, seconds: float) -> LayerErrors:
        """Raises `CannotRunModel`, `ReferenceFailed` or `OverBudget`."""
        clock = Clock(budget_end=self._budget_end)
        clock.enter("score", seconds)
        return self._isolated.transformers.layer_errors(reference_job(models), question, clock)
