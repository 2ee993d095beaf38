"""The workloads of one case: which of them suit its model, the job that runs them, and the calls of their judges.

A case is one test: one combination of a matrix's values. A workload is a set of requests and the check of their output.
Its judge is the code that does that check: it gets a `Trial`, which describes the engine, and returns `Findings`. The
job tells a child process which engine to build and what to run. A case is blocked if it could not be tested, and a
feature is unverified if nothing showed that it took effect.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from harness.child.protocol.engine import EngineJob, ModelInfo, PrefillEngine, Task, WorkloadOutput, WorkloadSpec
from harness.child.protocol.reference import Question
from harness.child.protocol.transcript import Transcript
from harness.child.protocol.wire import Arguments
from harness.errors import UserError
from harness.judging import registry
from harness.judging.failure import FailureKind, NoVerdict, RequirementNotMet, Unavailable
from harness.judging.findings import Findings
from harness.judging.samples import Malformed, samples_of
from harness.judging.workload import Trial, Workload
from harness.matrix.schema.settings import Settings, merge
from harness.results.record import Judgement, Speed, Values
from harness.run.context import Context
from harness.run.kinds.protocol import internal_error
from harness.run.planning import roles
from harness.run.planning.plan import Plan
from harness.run.process import messages
from harness.run.process.clock import OverBudget


def engine_job(context: Context, workloads: Sequence[Workload]) -> EngineJob:
    plan, arguments = context.plan, context.models.engine
    return EngineJob(
        platform=plan.hardware.device.platform,
        arguments=_with_those_of_workloads(arguments, plan, workloads),
        modes=plan.engine.modes,  # The requested attention backend, graph mode and compilation mode.
        use_small_limits=plan.settings.workload.shrink,  # Lower limits such as `max_model_len`, to reach them quickly.
        ranks=plan.settings.workload.ranks,  # Which requests the last data-parallel rank gets.
        work=[WorkloadSpec(each.name, _module(each), each.options(plan.settings), each.task) for each in workloads],
        entrypoint=plan.settings.entrypoint,  # The interface of vLLM to use, such as `LLM` or `vllm serve`.
        open_ended=context.more_work is not None,  # The engine then asks for more work before it shuts down.
        prefill=_prefill_engine(context, plan.prefill, workloads) if plan.prefill else None,
    )


def _prefill_engine(context: Context, plan: Plan, workloads: Sequence[Workload]) -> PrefillEngine:
    """`plan` is the prefill engine's. Where it has the same argument as the decode engine, it gets the same model."""
    own, decodes = plan.engine.arguments, context.plan.engine.arguments
    located = {name: value for name, value in context.models.engine.items() if own.get(name) == decodes.get(name)}
    arguments = {name: value for name, value in own.items() if not name.endswith("revision")} | located
    variables = roles.difference(context.plan.environment(), plan.environment())
    return PrefillEngine(_with_those_of_workloads(arguments, plan, workloads), plan.engine.modes, variables)


def _with_those_of_workloads(arguments: Arguments, plan: Plan, workloads: Sequence[Workload]) -> Arguments:
    """`arguments` includes the device's defaults. A workload's arguments win over those, but not over the case's."""
    of_case = {name: value for name, value in arguments.items() if name == "model" or name in plan.settings.engine}
    return merge(arguments, *(workload.engine for workload in workloads), of_case)


class CaseWorkloads:
    def __init__(self, context: Context, settings: Settings) -> None:
        """Raises `NoVerdict` if a workload cannot be loaded, or if the case names one that cannot be judged in it."""
        self._context = context
        self._named = [] if context.workload else settings.workload.run
        """The workloads that the matrix names for this case. If it names none, the harness chooses them."""
        with self._containing_errors():
            # `vllm-matrix shrink` sets `context.workload`, to replace the case's workloads.
            chosen = [context.workload] if context.workload else registry.for_case(settings)
            reasons = {workload: _skip_reason(workload, settings) for workload in chosen}
            self.all = [workload for workload in chosen if not reasons[workload]]
            self.job = engine_job(context, self.all)
            timed = ((workload, workload.repeats_for(settings)) for workload in self.all)
            self.repeated = next(((workload, seconds) for workload, seconds in timed if seconds), None)
            """The workload that runs again and again, if there is one, and for how many seconds."""
        for workload, reason in reasons.items():
            if reason and workload.name in self._named:
                raise RequirementNotMet(reason)

    def suited_to(self, tasks: Sequence[Task]) -> list[Workload]:
        """The workloads that run on a model with these tasks."""
        return [workload for workload in self.all if workload.task in (None, *tasks)]

    def require_a_suitable_model(self, tasks: Sequence[Task]) -> None:
        """Raises `NoVerdict` if a named workload does not suit the model, or if no workload does."""
        suited = self.suited_to(tasks)
        model = f"{self._context.plan.model} is for {' and '.join(tasks) or 'none of the tasks that we know'}"
        unsuited = [workload for workload in self.all if workload.name in self._named and workload not in suited]
        # A model with no task at all would be skipped in every case, and the run would pass. So that blocks the case.
        if unsuited and tasks:
            raise RequirementNotMet(
                f"the workload {unsuited[0].name} needs a model for {unsuited[0].task}, and {model}"
            )
        if unsuited or not suited:
            raise Unavailable("NoWorkload", f"no workload can be run, so nothing would be judged: {model}")

    def progress(self, tasks: Sequence[Task], produced: Sequence[WorkloadOutput]) -> Findings:
        """Says which workloads ran to their end, and which did not."""
        finished = {each.workload for each in produced if not each.cannot_exercise}
        names = dict.fromkeys([*self._named, *(workload.name for workload in self.suited_to(tasks))])
        evidence: Values = {"entrypoint": self.job.entrypoint}
        if unfinished := [name for name in names if name not in finished]:
            evidence["workloads_unfinished"] = [*unfinished]
        return Findings(workloads=tuple(name for name in names if name in finished), evidence=evidence)

    def judge(self, workload: Workload, produced: WorkloadOutput, trial: Trial) -> Findings:
        """Call a workload's judge. Each part of the workload that did not run is reported as unverified.

        A workload that cannot be judged blocks the case. The exception is one that was added to test an engine
        argument, beside the case's main workload. The main workload then decides, and the feature is unverified.
        """
        findings = self._judge(workload, produced, trial)
        is_main = workload is self.suited_to(trial.configuration.tasks)[0]
        is_optional = not (is_main or workload.runs_last or self._named)
        failure = findings.unjudged  # Why the output could not be judged.
        if is_optional and failure and failure.cause and failure.kind is FailureKind.UNAVAILABLE:
            findings = replace(findings, unjudged=None) | Findings(steps_not_run={workload.name: failure.cause.message})
        return findings | Findings(unverified=tuple(findings.steps_not_run))

    def next_options(self, workload: Workload, produced: WorkloadOutput) -> object:
        with self._containing_errors():
            output = messages.validate(workload.output, produced.output, f"the output of the workload {workload.name}")
            return workload.next_options(output, self._context.plan.settings)

    def _judge(self, workload: Workload, produced: WorkloadOutput, trial: Trial) -> Findings:
        if produced.cannot_exercise:  # Why the workload could not test its feature on this engine.
            return Findings(unjudged=Unavailable("CannotExercise", produced.cannot_exercise, "generate").failure)
        whose = f"the workload {workload.name}"
        try:
            with self._containing_errors():
                output = messages.validate(workload.output, produced.output, f"the output of {whose}")
                findings: object = workload.judge(output, trial)
                if not isinstance(findings, Findings):
                    raise TypeError(f"the judge of {whose} returned {findings!r}, and not Findings")
                # These become part of the result, where a mistake in them would end the whole run.
                for fields, model in ((findings.judgement, Judgement), (findings.speed, Speed)):
                    if fields:
                        messages.validate(model, fields, f"the findings of {whose}")
        except NoVerdict as no_verdict:
            return Findings(unjudged=no_verdict.failure)
        if findings.no_proof:  # Why right output does not show that the feature works.
            findings |= Findings(unjudged=Unavailable("NoProof", findings.no_proof, "score").failure)
        if wrong := findings.wrong:
            # A step is a named group of requests, and a `Transcript` holds each step's requests and outputs.
            can_judge_one_step = wrong.step is not None and isinstance(output, Transcript)
            judge = wrong.judge or (workload.judge if can_judge_one_step else None)
            findings = replace(findings, wrong=replace(wrong, workload=workload, trial=trial, judge=judge))
        return findings

    @contextlib.contextmanager
    def _containing_errors(self) -> Iterator[None]:
        """Any exception from a workload's code blocks this one case, even an `OSError` or a `pytest.skip`."""
        try:
            yield
        except (NoVerdict, OverBudget, UserError, KeyboardInterrupt):
            raise
        except BaseException as error:
            raise NoVerdict(internal_error(error, self._context.clock.phase)) from None


def plain_questions(
    workloads: Sequence[Workload], outputs: Mapping[str, WorkloadOutput], model: ModelInfo | None
) -> list[Question]:
    """What the token judge will ask the reference about these workloads' requests without an adapter or a medium."""
    questions: list[Question] = []
    for workload in workloads:
        # Output that is malformed is left for the workload's own judge to report.
        with contextlib.suppress(Malformed, messages.MalformedChildData):
            if model and workload.output is Transcript:
                transcript = messages.validate(Transcript, outputs[workload.name].output, "a transcript")
                questions += [sample.question() for sample in samples_of(transcript, model)]
    return [each for each in questions if not (each.adapter or each.medium)]


def _skip_reason(workload: Workload, settings: Settings) -> str | None:
    if settings.entrypoint not in workload.entrypoints:
        return f"the workload {workload.name} cannot be judged through 'entrypoint: {settings.entrypoint}'"
    return workload.skip_reason(settings)


def _module(workload: Workload) -> str:
    requests = workload.requests
    return str(requests.absolute()) if isinstance(requests, Path) else requests
