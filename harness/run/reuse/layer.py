"""The ways to get an observation: with no shortcut, from a fork, and with every shortcut."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from harness.child.protocol.common import Job
from harness.child.protocol.engine import EngineImports, EngineJob, Permission, Resolved
from harness.judging.findings import Findings
from harness.run.context import Context
from harness.run.observing.observation import Observation, Provenance
from harness.run.observing.observe import NO_BUILD, observe
from harness.run.process.child import Child
from harness.run.process.launcher import Launcher
from harness.run.reserving.reservation import MemoryReadings, Reservation
from harness.run.reuse import compile_cache, keys
from harness.run.reuse.compile_cache import Cache
from harness.run.reuse.forks import ForkServers

MAX_SHARED = 256


class Isolation:
    """A new process and an empty compile cache for every engine."""

    takes_shortcuts = False

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher

    def ask(self, context: Context, reservation: Reservation, job: Job, imports: Job) -> Observation:
        """Observe a job that builds no engine."""
        return observe(context, reservation.units, self._start(context, reservation, job, imports), lambda _: NO_BUILD)

    def engine(self, context: Context, reservation: Reservation, job: EngineJob) -> Observation:
        """Observe an engine that need not be built anew."""
        with self.empty_cache() as cache:
            return self.build(context, reservation, job, cache)

    def build(self, context: Context, reservation: Reservation, job: EngineJob, cache: Cache) -> Observation:
        """Observe an engine that is built now, with this very cache."""
        child = self._start(context, reservation, job, imports_of(job))
        return observe(context, reservation.units, child, lambda _: _permission(context, cache))

    def empty_cache(self) -> contextlib.AbstractContextManager[Cache]:
        return compile_cache.empty(self._launcher.scratch)

    def learn(self, name: str, observation: Observation, memory: MemoryReadings, findings: Findings) -> None:
        """Hear how the case `name` came out, to know what of it may be used again."""

    def _start(self, context: Context, reservation: Reservation, job: Job, imports: Job) -> Child:
        context.clock.enter("import", context.plan.settings.timeouts.build)
        return self._launcher.start(job, reservation.env, context.log, reservation.locks)


class Forking(Isolation):
    """Every engine is still built, with an empty compile cache."""

    takes_shortcuts = True

    def __init__(self, launcher: Launcher) -> None:
        super().__init__(launcher)
        self.forks = ForkServers(launcher)

    def _start(self, context: Context, reservation: Reservation, job: Job, imports: Job) -> Child:
        context.clock.enter("import", context.plan.settings.timeouts.build)
        return self.forks.fork(context, reservation, job, imports) or super()._start(context, reservation, job, imports)


class Reuse(Forking):
    def __init__(self, launcher: Launcher) -> None:
        super().__init__(launcher)
        self._shared: dict[str, tuple[str, Observation]] = {}
        """Each engine that ran to a clean end, with the name of its case."""

    def engine(self, context: Context, reservation: Reservation, job: EngineJob) -> Observation:
        """Every case resolves its own configuration, and only then is it known whether its engine has run."""
        plan = context.plan
        key: str | None = None
        cache: Cache | None = None
        with contextlib.ExitStack() as stack:

            def permit(resolved: Resolved) -> Permission:
                nonlocal key, cache
                assert resolved.identity is not None
                key = keys.engine_key(plan, resolved.identity, reservation.units, job.work)
                if key in self._shared and not (context.hooks.prepares_units or context.measures_again):
                    return NO_BUILD
                root = compile_cache.root(plan.hardware.host.env)
                cache_key = keys.cache_key(plan, resolved.identity, reservation.units)
                cache = stack.enter_context(compile_cache.persistent(root, cache_key, self._launcher.scratch))
                return _permission(context, cache)

            child = self._start(context, reservation, job, imports_of(job))
            own = observe(context, reservation.units, child, permit)
            if cache:
                if not own.failure:
                    cache.mark_complete()
                shortcuts = own.provenance.shortcuts + (("compile cache",) if cache.warm else ())
                return replace(own, provenance=Provenance(shortcuts, key=key, compile_cache=cache.folder))
        return self._share(context, own, key) if key and not own.failure else own

    def learn(self, name: str, observation: Observation, memory: MemoryReadings, findings: Findings) -> None:
        provenance = observation.provenance
        if findings.wrong and provenance.compile_cache:
            compile_cache.drop(provenance.compile_cache)
        if provenance.key and not observation.failure and not memory.leak:
            if len(self._shared) >= MAX_SHARED:
                del self._shared[next(iter(self._shared))]
            self._shared[provenance.key] = name, observation

    def _share(self, context: Context, own: Observation, key: str) -> Observation:
        name, earlier = self._shared[key]
        context.log.say(f"this is the very engine that {name} ran; the rest is that run's log")
        context.log.feed(earlier.build_log.encode())
        shortcuts = (*own.provenance.shortcuts, "shared engine")
        return replace(
            own,
            read_backs=earlier.read_backs,
            actions=earlier.actions,
            produced=earlier.produced,
            build_fallbacks=earlier.build_fallbacks,
            startup=earlier.startup,
            provenance=Provenance(shortcuts, shared_with=name, compile_cache=earlier.provenance.compile_cache),
        )


def imports_of(job: EngineJob) -> EngineImports:
    return EngineImports(str(job.arguments["model"]))


def _permission(context: Context, cache: Cache) -> Permission:
    """A cache folder that the case names itself is left alone."""
    return Permission(True, {name: path for name, path in cache.variables().items() if name not in context.plan.env})
