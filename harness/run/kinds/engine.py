"""A case that builds an engine and runs workloads on it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from harness.child.protocol.engine import Configuration, EngineJob, Work
from harness.child.protocol.helpers import Question
from harness.errors import UserError
from harness.matrix.settings import Settings, merge
from harness.results.record import Values
from harness.run.context import Context
from harness.run.failure import NoVerdict, Trouble, Unavailable
from harness.run.findings import Findings
from harness.run.judges import features, registry
from harness.run.judges.protocol import Trial, Workload
from harness.run.kinds.protocol import Services, internal_error, logged
from harness.run.observation import Observation
from harness.run.plan import Plan
from harness.run.process import messages
from harness.run.process.clock import Clock, OverBudget
from harness.run.readback import findings as readback
from harness.run.references.eager import Eager
from harness.run.references.protocol import Scored
from harness.run.references.transformers import CannotRun
from harness.run.reservation import Needs, Reservation

# An engine that ended in one of these may have been another than the case's, or leaves no time to judge it.
_NOT_JUDGED = (Trouble.UNAVAILABLE, Trouble.UNFINISHED)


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
        work=[Work(each.name, _module(each), each.options(plan.settings)) for each in workloads],
    )


class EngineCase:
    needs = Needs.MEMORY

    def __init__(self, context: Context, services: Services) -> None:
        if context.plan.engine.get("load_format") == "dummy":
            message = "random weights cannot show that output is right; use real ones, or 'stage: config'"
            raise Unavailable("NoReference", message)
        self._context = context
        self._settings = context.plan.settings
        self._layer = services.layer
        self._transformers = services.transformers
        with _workloads_code(context.clock):
            self._workloads = registry.for_case(self._settings)
            self._job = engine_job(context, self._workloads)
        if not self._workloads:
            raise Unavailable("NoWorkload", "no workload is called for, so nothing would be judged")

    @staticmethod
    def suits(settings: Settings) -> bool:
        return True

    def observe(self, reservation: Reservation) -> Observation:
        context, layer = self._context, self._layer
        if layer.takes_shortcuts and self._settings.judge.reference == "transformers":
            self._transformers.load(context.models)
        if self._settings.compile_cache == "any":
            return layer.engine(context, reservation, self._job)
        with layer.empty_cache() as cache:
            cold = layer.build(context, reservation, self._job, cache)
            if self._settings.compile_cache == "cold" or cold.failure:
                return cold
            context.log.say("building again, with the compile cache that the first build left")
            warm = layer.build(context, reservation, self._job, cache)
        return replace(warm, pids=cold.pids | warm.pids)

    def judge(self, observation: Observation) -> Findings:
        platform, resolved, read_back = observation.platform, observation.resolved, observation.read_back
        from_log = logged(*observation.logged_fallbacks, *observation.build_fallbacks)
        if not (platform and resolved and read_back):
            return from_log

        def read(proved: Values) -> Findings:
            return readback.of_engine(self._plan_with_workloads(), platform, resolved, read_back, proved)

        if not read_back.final or (observation.failure and observation.failure.trouble in _NOT_JUDGED):
            return read({}) | from_log
        in_workers = [worker.configuration for worker in read_back.workers if worker.configuration]
        configuration = in_workers[0] if in_workers else resolved.configuration
        ran = read({}).effective
        trial = Trial(self._settings, configuration, read_back, lambda asked: self._score(asked, configuration, ran))
        judged = Findings()
        for workload, produced in zip(self._workloads, observation.produced, strict=True):
            try:
                with _workloads_code(self._context.clock):
                    judged |= _judged_by(workload, produced.output, trial)
            except NoVerdict as none:
                judged |= Findings(unjudged=none.failure)
        judged |= features.unexercised(self._job.arguments, self._workloads)
        # What a workload proved counts as read back, and is shown only where the case asked for it.
        return read(judged.effective) | replace(judged, effective={}) | from_log

    def _plan_with_workloads(self) -> Plan:
        """What a workload needs of the engine is a request like the case's own, and is read back like one."""
        engine = merge(*(workload.engine for workload in self._workloads), self._settings.engine)
        return replace(self._context.plan, settings=self._settings.model_copy(update={"engine": engine}))

    def _score(self, questions: Sequence[Question], configuration: Configuration, ran: Values) -> Scored:
        context = self._context
        context.clock.enter("score", self._settings.timeouts.score)
        eager = Eager(context, self._layer, self._job, configuration, ran)
        if self._settings.judge.reference == "eager":
            return eager.score(questions, why="the matrix asks for it")
        try:
            return self._transformers.score(context.models, questions, context.clock)
        except CannotRun as why:
            return eager.score(questions, why=str(why))
        finally:
            if not self._layer.takes_shortcuts:
                self._transformers.forget()


@contextlib.contextmanager
def _workloads_code(clock: Clock) -> Iterator[None]:
    """It may be anyone's. Its `OSError` must not end the run, nor its `pytest.skip` leave the case without a result."""
    try:
        yield
    except (NoVerdict, OverBudget, UserError, KeyboardInterrupt):
        raise
    except BaseException as error:
        raise NoVerdict(internal_error(error, clock.phase)) from None


def _judged_by(workload: Workload, produced: object, trial: Trial) -> Findings:
    output = messages.validate(workload.output, produced, f"the output of the workload {workload.name}")
    findings: object = workload.judge(output, trial)
    if not isinstance(findings, Findings):
        raise TypeError(f"the judge of the workload {workload.name} returned {findings!r}, and not Findings")
    return findings


def _module(workload: Workload) -> str:
    requests = workload.requests
    return str(requests.absolute()) if isinstance(requests, Path) else requests
