"""Starts a case's child process and observes it, with or without shortcuts.

`Isolation` takes no shortcut, `Forking` takes only the fork, and `Reuse` takes them all. They have the same methods, so
the rest of an attempt need not know which it has.

A case is one test: one combination of a matrix's values. A shortcut saves time: a forked process, a warm compile cache,
or an engine that cases share. A job is the task of one child process. A fork server is a process that has already
imported vLLM. A schedule is an engine with the cases whose requests run on it, in order. `context.reproduces`
is the schedule of a failed attempt that is being repeated.
"""

from __future__ import annotations

import contextlib
import functools
from dataclasses import replace

from harness.child.protocol.common import Job
from harness.child.protocol.engine import BuildDecision, EngineImports, EngineJob, ResolvedConfig, WorkloadSpec
from harness.results.record import COMPILE_CACHE, FORK, OTHER_WORKLOADS, SHARED_ENGINE
from harness.run.context import Context
from harness.run.observing.observation import CaseWork, Observation, Provenance, Schedule
from harness.run.observing.observe import NO_BUILD, observe
from harness.run.process.child import Child
from harness.run.process.launcher import Launcher
from harness.run.reserving.reservation import MemoryReadings, Reservation
from harness.run.reuse import compile_cache, keys
from harness.run.reuse.compile_cache import Cache
from harness.run.reuse.early_start import EarlyStarts
from harness.run.reuse.forks import ForkServers
from harness.run.reuse.shared_engines import SharedEngines, SharedPart, split


class Isolation:
    """Gives every engine a new process and an empty compile cache."""

    takes_shortcuts = False

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher

    def ask(self, context: Context, reservation: Reservation, job: Job, imports: Job) -> Observation:
        """Observe a job that builds no engine. `imports` is what a fork server would import for it."""
        return observe(context, reservation.units, self._start(context, reservation, job, imports), lambda _: NO_BUILD)

    def engine(self, context: Context, reservation: Reservation, job: EngineJob) -> Observation:
        """Observe an engine job. A subclass may use a lasting compile cache, or an engine that has already run."""
        with self.empty_cache() as cache:
            return self.build(context, reservation, job, cache)

    def build(self, context: Context, reservation: Reservation, job: EngineJob, cache: Cache) -> Observation:
        """Observe an engine job that must build a new engine, with this compile cache."""
        child = self._start(context, reservation, job, EngineImports())
        return observe(context, reservation.units, child, lambda _: _permission(context, cache))

    def empty_cache(self) -> contextlib.AbstractContextManager[Cache]:
        return compile_cache.empty(self._launcher.scratch)

    def part_for_case(self, context: Context, observation: Observation, memory: MemoryReadings) -> Observation:
        """Return the part of an observation that decides the case's result, once its cards' memory has been read."""
        return observation

    def _start(self, context: Context, reservation: Reservation, job: Job, imports: Job) -> Child:
        context.clock.enter("import", context.plan.settings.timeouts.build)
        return self._new_child(context, reservation, job, imports)

    def _new_child(self, context: Context, reservation: Reservation, job: Job, imports: Job) -> Child:
        return self._launcher.start(job, reservation.env, context.log, reservation.locks)


class Forking(Isolation):
    """Forks the child from a fork server. Every engine is still built, with an empty compile cache."""

    takes_shortcuts = True

    def __init__(self, launcher: Launcher) -> None:
        super().__init__(launcher)
        self.forks = ForkServers(launcher)

    def _new_child(self, context: Context, reservation: Reservation, job: Job, imports: Job) -> Child:
        fork = self.forks.fork(context, reservation, job, imports) if FORK in context.shortcuts else None
        return fork or super()._new_child(context, reservation, job, imports)


class Reuse(Forking):
    """Takes each shortcut that the context allows: a fork, a lasting compile cache, and an engine that cases share."""

    def __init__(self, launcher: Launcher) -> None:
        super().__init__(launcher)
        self.shared = SharedEngines()
        self._early = EarlyStarts(functools.partial(self._new_child, imports=EngineImports()))

    def early_start(self, context: Context, job: EngineJob) -> contextlib.AbstractContextManager[None]:
        """Import and configure now, without the device. A call of `engine` within the block goes on from there."""
        return self._early.started(context, _first_job(self._schedule(context, job)))

    def engine(self, context: Context, reservation: Reservation, job: EngineJob) -> Observation:
        """Start the job, and let it build unless this process has already seen that engine do that work.

        Every case has vLLM resolve its own configuration first. Only then is it known which engine it would build.
        """
        schedule = self._schedule(context, job)
        key: str | None = None
        shared: SharedPart | None = None
        cache: Cache | None = None
        finished: list[Observation] = []
        with contextlib.ExitStack() as stack:

            def permit(resolved: ResolvedConfig) -> BuildDecision:
                nonlocal key, shared, cache
                assert resolved.identity is not None
                self._early.learn(context, reservation, resolved)
                if SHARED_ENGINE in context.shortcuts and not context.reproduces:
                    key = keys.engine_key(context.plan, resolved.identity, reservation.units)
                    if shared := self.shared.take(context.plan.case.name, key, job.work):
                        return NO_BUILD
                cache_key = keys.cache_key(context.plan, resolved.identity, reservation.units)
                cache = stack.enter_context(self._cache(context, cache_key))
                return _permission(context, cache)

            def work_of_the_next_case(_: Context, observation: Observation) -> list[WorkloadSpec]:
                finished.append(observation)
                return schedule.cases[len(finished)].work if len(finished) < len(schedule.cases) else []

            first_job = _first_job(schedule)
            child = self._early.take(context, reservation, first_job)
            child = child or self._start(context, reservation, first_job, EngineImports())
            observed = observe(replace(context, more_work=work_of_the_next_case), reservation.units, child, permit)
            if cache and not observed.failure:
                cache.mark_complete()
        if shared and not observed.failure:
            return _with_shared_part(context, observed, shared)
        if cache is None:  # No engine was built.
            return observed
        shortcuts = observed.provenance.shortcuts + ((COMPILE_CACHE,) if cache.warm else ())
        if context.reproduces and SHARED_ENGINE in context.shortcuts:
            shortcuts += (SHARED_ENGINE,)
        provenance = Provenance(
            shortcuts, key=key, schedule=schedule, finished=tuple(finished), compile_cache=cache.folder
        )
        return replace(observed, provenance=provenance)

    def part_for_case(self, context: Context, observation: Observation, memory: MemoryReadings) -> Observation:
        """Return this case's part of the observation, and keep the parts that later cases can use."""
        if observation.provenance.shared_with:
            return observation
        parts = split(observation, leaked=bool(memory.leak))
        if observation.provenance.key and not memory.lost:
            is_clean = not (observation.failure or memory.leak or parts.must_run_alone)
            self.shared.keep(context.plan.case.name, observation.provenance.key, parts, is_clean)
        return parts.own

    def _schedule(self, context: Context, job: EngineJob) -> Schedule:
        name = context.plan.case.name
        alone = (CaseWork(name, job.work),)
        if failed := context.reproduces:
            # A shared engine can be to blame only if the case that built it asked for something else than this one.
            # So the same failure is looked for on that case's engine. Such an attempt never gives a case a pass.
            job = failed.job if SHARED_ENGINE in context.shortcuts else job
            return replace(failed, job=job) if OTHER_WORKLOADS in context.shortcuts else Schedule(job, alone)
        cases = tuple(case for case in context.neighbours if not self.shared.must_run_alone(case.name))
        names = [case.name for case in cases]
        if name in names and {SHARED_ENGINE, OTHER_WORKLOADS} <= context.shortcuts:
            return Schedule(job, cases, names.index(name))
        return Schedule(job, alone)

    def _cache(self, context: Context, key: str) -> contextlib.AbstractContextManager[Cache]:
        if COMPILE_CACHE not in context.shortcuts:
            return self.empty_cache()
        root = compile_cache.root(context.plan.hardware.host.env)
        return compile_cache.persistent(root, key, self._launcher.scratch, as_left=context.reproduces is not None)


def _first_job(schedule: Schedule) -> EngineJob:
    """The job that builds the engine and runs the first case's work. It asks for the other cases' work later."""
    return replace(schedule.job, work=schedule.cases[0].work, open_ended=len(schedule.cases) > 1)


def _with_shared_part(context: Context, unbuilt: Observation, shared: SharedPart) -> Observation:
    """Join the configuration that this case's child process resolved with what another case's engine did."""
    part = shared.observation
    context.log.say(f"this is the very engine that {shared.built_by} ran; the rest is that run's log")
    context.log.feed(part.build_log.encode())
    shortcuts = tuple(dict.fromkeys((*unbuilt.provenance.shortcuts, SHARED_ENGINE, *part.provenance.shortcuts)))
    return replace(
        unbuilt,
        failure=part.failure,
        read_backs=part.read_backs,
        actions=part.actions,
        outputs=part.outputs,
        running_workload=part.running_workload,
        build_fallbacks=part.build_fallbacks,
        startup=part.startup,
        provenance=replace(part.provenance, shortcuts=shortcuts, shared_with=shared.built_by, key=None),
    )


def _permission(context: Context, cache: Cache) -> BuildDecision:
    """Let the child build with this cache. An environment variable that the case sets keeps its value."""
    return BuildDecision(
        True, {name: path for name, path in cache.variables().items() if name not in context.plan.engine.variables}
    )
