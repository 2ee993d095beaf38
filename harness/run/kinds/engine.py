"""A test case that builds an engine and runs workloads on it.

A workload is a set of requests and the check of their output. Its judge is the code that does that check, and returns
`Findings`. The reference is the trusted model that an engine's output is compared with. The read-back is what vLLM's
workers report about what really ran. A shortcut saves time by reusing work, such as a process that has already imported
vLLM.
"""

from __future__ import annotations

import functools
import itertools
from dataclasses import replace

from harness.child.protocol.engine import EngineJob, Task
from harness.child.protocol.readback import ReadBack
from harness.judging.failure import NoVerdict, Unavailable
from harness.judging.findings import Findings
from harness.judging.workload import Trial
from harness.matrix.schema.settings import Settings, merge
from harness.results.record import Values
from harness.run.context import Context
from harness.run.kinds.invalid_arguments import invalid_argument
from harness.run.kinds.protocol import Services, logged
from harness.run.kinds.rounds import Rounds
from harness.run.kinds.workloads import CaseWorkloads, plain_questions
from harness.run.observing.observation import Observation
from harness.run.planning.plan import Plan
from harness.run.process.clock import OverBudget
from harness.run.readback import findings as readback
from harness.run.readback.part import part
from harness.run.references.choice import CaseReference
from harness.run.references.eager import EagerReference
from harness.run.references.transformers import reference_job
from harness.run.reserving.reservation import Needs, Reservation


class EngineCase:
    """The default `CaseKind`. It takes every case that no other kind suits."""

    needs = Needs.MEMORY
    """The case reserves cards, and waits until enough of their memory is free."""

    def __init__(self, context: Context, services: Services) -> None:
        if context.plan.engine.arguments.get("load_format") == "dummy":
            # A case with `stage: config` only creates vLLM's configuration, and so needs no weights.
            message = "random weights cannot show that output is right; use real ones, or 'stage: config'"
            raise Unavailable("NoReference", message)
        self._context = context
        self._settings = context.plan.settings
        self._reuse_level = services.reuse_level
        """The object that starts each child process. Its class determines which shortcuts it takes."""
        self._transformers = services.transformers
        self._workloads = CaseWorkloads(context, self._settings)
        self._rounds = Rounds(self._workloads, functools.partial(self._judge_engine, is_running=True))

    @staticmethod
    def suits(context: Context) -> bool:
        return True

    @staticmethod
    def job_to_start_early(context: Context) -> EngineJob | None:
        """The job that `observe` will give to `Reuse.engine`. None if the case goes another way, or cannot run."""
        settings = context.plan.settings
        builds_once = settings.stage == "generate" and settings.compile_cache == "any"
        # A pair of engines builds its prefill engine before the other one has a configuration.
        if not builds_once or settings.is_contract_case() or context.plan.prefill:
            return None
        try:
            return CaseWorkloads(context, settings).job
        except NoVerdict:  # The case's attempt will report the reason.
            return None

    def observe(self, reservation: Reservation) -> Observation:
        """Build the engine and run the workloads. For `compile_cache: warm`, a first build fills the cache."""
        # A job tells a child process which model to load and what to run.
        context, reuse_level, job = self._context, self._reuse_level, self._workloads.job
        if job.prefill:
            variables = {**job.prefill.variables, **reservation.prefill_visibility}
            job = replace(job, prefill=replace(job.prefill, variables=variables))
        if reuse_level.takes_shortcuts and self._settings.judge.reference == "transformers":
            # The reference loads while the engine builds.
            self._transformers.preload(reference_job(context.models))
        if self._settings.compile_cache == "any" and not self._workloads.repeated:
            return reuse_level.engine(context, reservation, job)
        # An engine that runs a workload again and again is shared with no other case.
        repeating = replace(context, more_work=self._rounds.more_work), reservation, replace(job, open_ended=True)
        once = context, reservation, job
        tested = repeating if self._workloads.repeated else once
        with reuse_level.empty_cache() as cache:
            if self._settings.compile_cache != "warm":
                return reuse_level.build(*tested, cache)
            if (cold := reuse_level.build(*once, cache)).failure:
                return cold
            context.log.say("building again, with the compile cache that the first build left")
            warm = reuse_level.build(*tested, cache)
        return replace(warm, pids=cold.pids | warm.pids)

    def judge(self, observation: Observation) -> Findings:
        if observation.outputs:
            self._context.clock.enter("score")
        resolved = observation.resolved  # The configuration before the build, with vLLM's defaults filled in.
        tasks: list[Task] = resolved.configuration.tasks if resolved else ["text"]
        if resolved and not observation.failure:
            self._workloads.require_a_suitable_model(tasks)
        progress = self._workloads.progress(tasks, observation.outputs)  # Which workloads ran to their end.
        # Log lines which say that vLLM did not do as requested. Those of the build are kept apart from the rest,
        # because several cases may share one build.
        from_log = logged(*observation.logged_fallbacks, *observation.build_fallbacks)
        plan = self._context.plan
        try:
            found = invalid_argument(plan, observation) | self._judge_engine(observation)
        finally:
            if not self._reuse_level.takes_shortcuts:
                self._transformers.forget()
        return found | self._rounds.findings | progress | from_log | _startup_costs(plan, observation)

    def _judge_engine(self, observation: Observation, is_running: bool = False) -> Findings:
        """Judge the output of each finished workload, and compare what the workers report with what was requested."""
        platform, resolved, read_back = observation.platform, observation.resolved, observation.read_back
        if not (platform and resolved and read_back):
            return Findings()

        outputs = {produced.workload: produced for produced in observation.outputs}
        # The read-backs from before and after each workload. Their difference is what that workload did.
        spans = dict(zip(outputs, itertools.pairwise(observation.read_backs), strict=False))
        suited = self._workloads.suited_to(resolved.configuration.tasks)
        finished = [workload for workload in suited if workload.name in spans]
        # The names of the engine arguments whose features these workloads tested.
        exercised = {name for workload in finished for name in workload.exercises}

        def compare_settings(read_back: ReadBack, proved: Values) -> Findings:
            """`proved` has the value of each setting that a workload showed to be in effect."""
            plan = self._context.plan
            found = readback.of_engine(self._with_workloads(plan), platform, resolved, read_back, proved, exercised)
            if not (plan.prefill and read_back.prefill):
                return found
            of_prefill = replace(read_back.prefill, final=read_back.final)
            return readback.of_pair(
                found,
                readback.of_engine(self._with_workloads(plan.prefill), platform, resolved, of_prefill, {}, exercised),
            )

        # A read-back is `final` if it was taken after the last workload ended.
        if not finished or observation.leaves_nothing_to_judge():
            return compare_settings(replace(read_back, final=False), {})
        # `part` gives a read-back with only what happened within these spans.
        of_workloads = part([spans[workload.name] for workload in finished])
        configuration = observation.configuration or resolved.configuration  # The workers may have changed it.
        eager = EagerReference(
            self._context,
            self._reuse_level,
            self._workloads.job,
            configuration,
            compare_settings(of_workloads, {}).effective,
            functools.partial(plain_questions, finished, outputs, resolved.model),
            is_device_taken=is_running,
        )
        reference = CaseReference(self._context, self._transformers, eager)
        judged = Findings()
        for workload in finished:
            trial = _trial(self._settings, observation, reference, part([spans[workload.name]]))
            try:
                judged |= self._workloads.judge(workload, outputs[workload.name], trial)
            except OverBudget:
                if not judged.wrong:  # Wrong output that has been found stands, even if the time is now up.
                    raise
                break
        if not read_back.final:
            # A later workload crashed, or vLLM declined its request. That must not hide wrong output.
            # `judgement` has the measured differences from the reference.
            return compare_settings(read_back, {}) | Findings(wrong=judged.wrong, judgement=judged.judgement)
        # The child chooses the workloads by the workers' configuration, which may allow fewer than the resolved one.
        not_run = {each.name: f"the workers take no {each.task} requests" for each in suited if each not in finished}
        judged |= Findings(steps_not_run=not_run, unverified=tuple(not_run))
        # A workload can prove that a setting took effect. That is shown only if the case requested the setting.
        return compare_settings(of_workloads, judged.effective) | replace(judged, effective={})

    def _with_workloads(self, plan: Plan) -> Plan:
        """The plan with the engine arguments that the workloads need, so that those are verified too."""
        engine = merge(*(workload.engine for workload in self._workloads.all), plan.settings.engine)
        return replace(plan, settings=plan.settings.model_copy(update={"engine": engine}))


def _trial(settings: Settings, observation: Observation, reference: CaseReference, read_back: ReadBack) -> Trial:
    """What a workload's judge is given. `read_back` must have only the engine steps of that workload."""
    configuration, model = observation.configuration, observation.resolved.model if observation.resolved else None
    assert configuration is not None
    assert model is not None
    workers = read_back.workers
    held = [worker.held_bytes or 0 for worker in workers]  # The size of each worker's weights and caches.
    return Trial(
        settings,
        configuration,
        model,
        reference,
        loaded_dtypes=[str(worker.loaded["dtype"]) for worker in workers if "dtype" in worker.loaded],
        held_bytes=sum(held) if held and all(held) else None,
        steps=[step for worker in workers for step in worker.activity.steps or ()],
    )


def _startup_costs(plan: Plan, observation: Observation) -> Findings:
    """The startup time and the peak memory, which are known for every engine that was built."""
    phases = observation.startup
    if not (observation.read_back and "build" in phases):
        return Findings()
    peaks = [worker.peak_bytes for worker in observation.read_back.workers if worker.peak_bytes]
    speed = {
        "startup_s": round(phases["configure"] + phases["build"], 2),
        "startup_phases": {phase: round(seconds, 2) for phase, seconds in phases.items()},
        "peak_memory_bytes": max(peaks, default=None),
        "model": plan.model,
        "hardware": observation.hardware,
    }
    return Findings(speed=speed)
