"""A case that builds an engine and runs workloads on it."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from harness.child.protocol.engine import Configuration, EngineJob, Produced, ReadBack, Task, Work
from harness.child.protocol.helpers import PoolingQuestions, Question
from harness.errors import UserError
from harness.matrix.settings import merge
from harness.results.record import Values
from harness.run.context import Context
from harness.run.failure import Absent, NoVerdict, Trouble, Unavailable
from harness.run.findings import Findings
from harness.run.judges import features, registry
from harness.run.judges.protocol import Trial, Workload
from harness.run.kinds.protocol import Services, internal_error, logged
from harness.run.observation import Observation
from harness.run.plan import Plan
from harness.run.process import messages
from harness.run.process.clock import Clock, OverBudget
from harness.run.readback import findings as readback
from harness.run.readback.part import part
from harness.run.references.eager import Eager
from harness.run.references.protocol import ReferenceFailed, Scored
from harness.run.references.transformers import CannotRun
from harness.run.reservation import Needs, Reservation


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
        work=[
            Work(each.name, _module(each), each.options(plan.settings), each.task)
            for each in workloads
            if plan.settings.entrypoint in each.entrypoints
        ],
        entrypoint=plan.settings.entrypoint,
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
        with workloads_code(context.clock):
            self._workloads = registry.for_case(self._settings)
            self._job = engine_job(context, self._workloads)
        for workload in self._workloads:
            if workload.name in self._settings.workload.run and self._settings.entrypoint not in workload.entrypoints:
                raise Absent(
                    f"the workload {workload.name} cannot be judged through 'entrypoint: {self._settings.entrypoint}'"
                )

    @staticmethod
    def suits(context: Context) -> bool:
        return True

    def observe(self, reservation: Reservation) -> Observation:
        context, layer = self._context, self._layer
        self._load_reference()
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
        due = self._due(resolved.configuration.tasks if resolved else ["text"])
        if resolved and not observation.failure:
            self._require_a_model_that_suits(due, resolved.configuration.tasks)
        findings = self._of_the_run(observation, due)
        if not (platform and resolved and read_back):
            return findings

        def read(read_back: ReadBack, proved: Values) -> Findings:
            return readback.of_engine(self._plan_with_workloads(), platform, resolved, read_back, proved)

        outputs = {produced.workload: produced for produced in observation.produced}
        spans = dict(zip(outputs, itertools.pairwise(observation.read_backs), strict=False))
        finished = [workload for workload in due if workload.name in spans]
        if not finished or _leaves_nothing_to_judge(observation):
            return read(replace(read_back, final=False), {}) | findings
        in_workers = [worker.configuration for worker in read_back.workers if worker.configuration]
        configuration = in_workers[0] if in_workers else resolved.configuration
        own = part([spans[workload.name] for workload in finished])
        score = functools.partial(self._score, configuration, read(own, {}).effective)
        judged = features.unexercised(self._job.arguments, due)
        for workload in finished:
            trial = Trial(self._settings, configuration, part([spans[workload.name]]), score, self._pool)
            judged |= self._unless_extra(workload, due, self._judged_by(workload, outputs[workload.name], trial))
        if not read_back.final:
            # A later workload's refusal or crash must not hide wrong output.
            return read(read_back, {}) | Findings(wrong=judged.wrong, judgement=judged.judgement) | findings
        # What a workload proved counts as read back, and is shown only where the case asked for it.
        return read(own, judged.effective) | replace(judged, effective={}) | findings

    def _judged_by(self, workload: Workload, produced: Produced, trial: Trial) -> Findings:
        if produced.cannot:
            return Findings(unjudged=Unavailable("CannotExercise", produced.cannot, "generate").failure)
        try:
            with workloads_code(self._context.clock):
                output = messages.validate(
                    workload.output, produced.output, f"the output of the workload {workload.name}"
                )
                findings: object = workload.judge(output, trial)
                if not isinstance(findings, Findings):
                    raise TypeError(f"the judge of the workload {workload.name} returned {findings!r}, not Findings")
        except NoVerdict as none:
            return Findings(unjudged=none.failure)
        return findings

    def _unless_extra(self, workload: Workload, due: Sequence[Workload], findings: Findings) -> Findings:
        """A feature that was not named and cannot be judged is unverified. It does not take the verdict on `text`."""
        is_extra = isinstance(workload, features.Feature) and workload is not due[0] and not self._settings.workload.run
        failure = findings.unjudged
        if not (is_extra and failure and failure.cause and failure.trouble is Trouble.UNAVAILABLE):
            return findings
        not_run = Findings(unverified=(workload.name,), steps_not_run={workload.name: failure.cause.message})
        return replace(findings, unjudged=None) | not_run

    def _due(self, tasks: Sequence[Task]) -> list[Workload]:
        """The case's workloads that a model with these tasks is put to."""
        sent = {work.name for work in self._job.work}
        return [workload for workload in self._workloads if workload.name in sent and workload.task in (None, *tasks)]

    def _require_a_model_that_suits(self, due: Sequence[Workload], tasks: Sequence[Task]) -> None:
        model = f"{self._context.plan.model} is for {' and '.join(tasks) or 'none of the tasks that we know'}"
        for workload in self._workloads:
            if workload.name in self._settings.workload.run and workload not in due:
                raise Absent(f"the workload {workload.name} needs a model for {workload.task}, and {model}")
        if not due:
            raise Unavailable("NoWorkload", f"no workload can be run, so nothing would be judged: {model}")

    def _of_the_run(self, observation: Observation, due: Sequence[Workload]) -> Findings:
        """What holds however the engine ended."""
        produced = {each.workload for each in observation.produced if not each.cannot}
        names = dict.fromkeys([*self._settings.workload.run, *(workload.name for workload in due)])
        evidence: Values = {"entrypoint": self._settings.entrypoint}
        if missing := [name for name in names if name not in produced]:
            evidence["workloads_unfinished"] = [*missing]
        ran = Findings(workloads=tuple(name for name in names if name in produced), evidence=evidence)
        return ran | logged(*observation.logged_fallbacks, *observation.build_fallbacks)

    def _load_reference(self) -> None:
        """While the engine builds."""
        if self._layer.takes_shortcuts and self._settings.judge.reference == "transformers":
            self._transformers.load(self._context.models)

    def _plan_with_workloads(self) -> Plan:
        """What a workload needs of the engine is a request like the case's own, and is read back like one."""
        engine = merge(*(workload.engine for workload in self._workloads), self._settings.engine)
        return replace(self._context.plan, settings=self._settings.model_copy(update={"engine": engine}))

    def _score(self, configuration: Configuration, ran: Values, questions: Sequence[Question]) -> Scored:
        context = self._context
        eager = Eager(context, self._layer, self._job, configuration, ran)
        with self._scoring():
            if self._settings.judge.reference == "eager":
                return eager.score(questions, why="the matrix asks for it")
            try:
                return self._transformers.score(context.models, questions, context.clock)
            except CannotRun as why:
                return eager.score(questions, why=str(why))

    def _pool(self, questions: PoolingQuestions) -> list[list[list[float]]]:
        with self._scoring():
            try:
                return self._transformers.pool(self._context.models, questions, self._context.clock)
            except CannotRun as why:
                raise ReferenceFailed(f"only Transformers can judge a pooling model, and {why}") from None

    @contextlib.contextmanager
    def _scoring(self) -> Iterator[None]:
        self._context.clock.enter("score", self._settings.timeouts.score)
        try:
            yield
        finally:
            if not self._layer.takes_shortcuts:
                self._transformers.forget()


@contextlib.contextmanager
def workloads_code(clock: Clock) -> Iterator[None]:
    """It may be anyone's. Its `OSError` must not end the run, nor its `pytest.skip` leave the case without a result."""
    try:
        yield
    except (NoVerdict, OverBudget, UserError, KeyboardInterrupt):
        raise
    except BaseException as error:
        raise NoVerdict(internal_error(error, clock.phase)) from None


def _leaves_nothing_to_judge(observation: Observation) -> bool:
    """The time is up, or the engine may have been another than the case's: it lacked a plugin, or its platform."""
    failure = observation.failure
    is_another = failure and failure.trouble is Trouble.UNAVAILABLE and not observation.running
    return observation.cut_off() or bool(is_another)


def _module(workload: Workload) -> str:
    requests = workload.requests
    return str(requests.absolute()) if isinstance(requests, Path) else requests
