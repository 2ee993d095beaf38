"""Runs single cases outside pytest, for the commands `reproduce`, `shrink` and `recheck`.

A case is one test: one combination of a matrix's values. A workload is a set of requests and the check of their output.
The reference is the trusted model that an engine's output is compared with.
"""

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
from harness.run.reuse.levels import Forking, Isolation


class SingleCaseRunner:
    """Runs each case exactly once, on an engine that no other case uses. Call `close` at the end."""

    def __init__(
        self, python: str, packages: Collection[str], revisions: Mapping[str, str], budget_end: float = math.inf
    ) -> None:
        """`python` is the interpreter that has vLLM, and `packages` are those whose versions are recorded.

        `revisions` has the revision at which each model is fetched. `budget_end` is a value of `time.monotonic()`.
        """
        self._launcher = launcher = Launcher(python)
        self.scratch = launcher.scratch
        """The temporary folder of this run."""
        self.machine = Machine(launcher, packages)
        self.secrets = Redactor(self.machine.host.env)
        self._models = ModelFetcher(launcher)
        self._models.pinned.update(revisions)
        self._forking = Forking(launcher)  # It forks each child from a process that has already imported vLLM.
        self._isolated = Services(
            Isolation(launcher), TransformersProcess(launcher, self.machine.host.env), Doctor(launcher)
        )
        self._budget_end = budget_end

    def close(self) -> None:
        self._isolated.transformers.close()
        self._forking.forks.stop()
        self._launcher.close()

    def environment(self) -> Environment:
        """Describe this machine and the interpreter, with secrets masked."""
        return self.secrets.record(self.machine.describe(runner=None))

    def run(
        self,
        case: Case,
        isolated: bool = False,
        workload: Workload | None = None,
        on_result: Callable[[AttemptResult], list[WorkloadSpec]] | None = None,
    ) -> AttemptResult:
        """Make one attempt at a case. Secrets in the result are not masked. Raises `OverBudget` when the time is up.

        With `isolated`, the engine starts in a fresh process, and not in a fork of one that has imported vLLM.

        A `workload` runs in place of the case's workloads. `on_result` is then called with the result each time that
        the engine finishes its work. It returns more work for the same engine, or an empty list to shut it down.
        """
        self.secrets.add_matrix(case.matrix)
        record, clock = records.blank(case), Clock(budget_end=self._budget_end)
        services = self._isolated if isolated else replace(self._isolated, reuse_level=self._forking)

        def more_work(context: Context, observation: Observation) -> list[WorkloadSpec]:
            return on_result(interim(record, context, services, observation)) if on_result else []

        try:
            plan = make_plan(case, self.machine, model=None)
            models = self._models.fetch(plan, clock)
        except NoVerdict as no_verdict:  # The case cannot be tested here.
            return AttemptResult(records.stopped(record, no_verdict.failure), "")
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
            more_work=more_work if workload and on_result else None,
        )
        result = attempt(record, context, services)
        # Set the pytest outcome, as if the matrix had no `expect` rule for this case.
        expectation.settle(result.record, rule=None, strict=False)
        if not result.details or result.details.observation.cut_off():
            clock.check()  # This raises `OverBudget` if the time has run out.
        return result

    def finish(self, result: AttemptResult) -> FinishedCase:
        """Add the reproducing script to a result, and mask its secrets."""
        finished = finish([result], deciding_index=0, redactor=self.secrets)
        return replace(finished, record=self.secrets.record(finished.record))

    def layer_errors(self, models: FetchedModels, question: LayerQuestion, seconds: float) -> LayerErrors:
        """Compare the engine's saved output of each model layer with the reference's, waiting at most `seconds`.

        Raises `CannotRunModel`, `ReferenceFailed` or `OverBudget`.
        """
        clock = Clock(budget_end=self._budget_end)
        clock.enter("score", seconds)
        return self._isolated.transformers.layer_errors(reference_job(models), question, clock)
