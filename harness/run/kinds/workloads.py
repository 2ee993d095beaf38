"""The workloads of one case: which are due on its model, the job that runs them, and the calls of their judges."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from harness.child.protocol.engine import EngineJob, Produced, Task, Work
from harness.errors import UserError
from harness.judging.failure import Absent, FailureKind, NoVerdict, Unavailable
from harness.judging.findings import Findings
from harness.matrix.schema.settings import Settings, merge
from harness.results.record import Values
from harness.run.context import Context
from harness.run.judges import features, registry
from harness.run.judges.protocol import Trial, Workload
from harness.run.kinds.protocol import internal_error
from harness.run.process import messages
from harness.run.process.clock import OverBudget


def engine_job(context: Context, workloads: Sequence[Workload]) -> EngineJob:
    plan, arguments = context.plan, context.models.engine
    # `arguments` has the device's defaults too, which give way to what a workload needs.
    own = {name: value for name, value in arguments.items() if name == "model" or name in plan.settings.engine}
    return EngineJob(
        platform=plan.hardware.device.platform,
        arguments=merge(arguments, *(workload.engine for workload in workloads), own),
        modes=plan.modes,
        shrink=plan.settings.workload.shrink,
        ranks=plan.settings.workload.ranks,
        work=[Work(each.name, _module(each), each.options(plan.settings), each.task) for each in workloads],
        entrypoint=plan.settings.entrypoint,
        open_ended=context.more_work is not None,
    )


class Workloads:
    def __init__(self, context: Context, settings: Settings) -> None:
        """`settings` may name other workloads than the case does. Raises `NoVerdict`."""
        self._context = context
        self._named = [] if context.workload else settings.workload.run
        with self._their_code():
            chosen = [context.workload] if context.workload else registry.for_case(settings)
            self.all = [workload for workload in chosen if settings.entrypoint in workload.entrypoints]
            self.job = engine_job(context, self.all)
        if unfit := [name for name in self._named if name not in self.names()]:
            raise Absent(f"the workload {unfit[0]} cannot be judged through 'entrypoint: {settings.entrypoint}'")

    def names(self) -> list[str]:
        return [workload.name for workload in self.all]

    def due(self, tasks: Sequence[Task]) -> list[Workload]:
        """Those that a model with these tasks is put to."""
        return [workload for workload in self.all if workload.task in (None, *tasks)]

    def require_a_model_for_them(self, tasks: Sequence[Task]) -> None:
        due = self.due(tasks)
        model = f"{self._context.plan.model} is for {' and '.join(tasks) or 'none of the tasks that we know'}"
        unfit = [workload for workload in self.all if workload.name in self._named and workload not in due]
        # With no task at all, no other row could run the model either, and skips would leave a green run.
        if unfit and tasks:
            raise Absent(f"the workload {unfit[0].name} needs a model for {unfit[0].task}, and {model}")
        if unfit or not due:
            raise Unavailable("NoWorkload", f"no workload can be run, so nothing would be judged: {model}")

    def progress(self, tasks: Sequence[Task], produced: Sequence[Produced]) -> Findings:
        """Which ran to their end, and which did not."""
        finished = {each.workload for each in produced if not each.cannot}
        names = dict.fromkeys([*self._named, *(workload.name for workload in self.due(tasks))])
        evidence: Values = {"entrypoint": self.job.entrypoint}
        if unfinished := [name for name in names if name not in finished]:
            evidence["workloads_unfinished"] = [*unfinished]
        return Findings(workloads=tuple(name for name in names if name in finished), evidence=evidence)

    def judge(self, workload: Workload, produced: Produced, trial: Trial) -> Findings:
        """A feature that was not named and cannot be judged is unverified. It does not take the verdict on `text`."""
        findings = self._judge(workload, produced, trial)
        is_first = workload is self.due(trial.configuration.tasks)[0]
        is_extra = isinstance(workload, features.Feature) and not is_first and not self._named
        failure = findings.unjudged
        if not (is_extra and failure and failure.cause and failure.kind is FailureKind.UNAVAILABLE):
            return findings
        not_run = Findings(unverified=(workload.name,), steps_not_run={workload.name: failure.cause.message})
        return replace(findings, unjudged=None) | not_run

    def _judge(self, workload: Workload, produced: Produced, trial: Trial) -> Findings:
        if produced.cannot:
            return Findings(unjudged=Unavailable("CannotExercise", produced.cannot, "generate").failure)
        whose = f"the workload {workload.name}"
        try:
            with self._their_code():
                output = messages.validate(workload.output, produced.output, f"the output of {whose}")
                findings: object = workload.judge(output, trial)
                if not isinstance(findings, Findings):
                    raise TypeError(f"the judge of {whose} returned {findings!r}, and not Findings")
        except NoVerdict as none:
            return Findings(unjudged=none.failure)
        return findings

    @contextlib.contextmanager
    def _their_code(self) -> Iterator[None]:
        """It may be anyone's. Its `OSError` must not end the run, nor its `pytest.skip` leave a case with no result."""
        try:
            yield
        except (NoVerdict, OverBudget, UserError, KeyboardInterrupt):
            raise
        except BaseException as error:
            raise NoVerdict(internal_error(error, self._context.clock.phase)) from None


def _module(workload: Workload) -> str:
    requests = workload.requests
    return str(requests.absolute()) if isinstance(requests, Path) else requests
