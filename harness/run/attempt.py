"""One try at a case: lease, wait for memory, run the engine, see the memory back, score."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.child.fingerprint import digest
from harness.devices.gate import Verdict, shm_problem
from harness.devices.lease import lease
from harness.devices.protocol import Unit
from harness.matrix.vocabulary import AUTO, WORKING
from harness.results.record import CaseResult, Cause, Judgement, MemoryUse
from harness.run import acceptance, compile_cache, contract, effective, judge
from harness.run.clock import Clock
from harness.run.doctor import Doctor
from harness.run.engine import EngineRun, follow
from harness.run.job import Event, Job
from harness.run.launcher import Launcher
from harness.run.log import Log
from harness.run.models import Fetched
from harness.run.plan import NoVerdict, Plan, with_variables
from harness.run.reference import CannotRun, Reference, finite

SHM_BYTES = 16 * 2**20
PARALLEL_SHM_BYTES = 256 * 2**20
"""vLLM's workers talk through a ring of ten 16 MiB chunks."""
MAX_SHARED = 256


@dataclass(frozen=True)
class SharedRun:
    """An engine that ran to a clean end, for later cases that would build the very same one."""

    case: str
    result: Event
    log: str
    """From the build on. What came before belongs to that case's own request."""
    matches: dict[str, str]


@dataclass
class Tools:
    """What lasts from case to case."""

    launcher: Launcher
    reference: Reference
    doctor: Doctor
    shared: dict[str, SharedRun] = field(default_factory=dict)


class Attempt:
    """`run` fills in `record`. With `isolate`, no shortcut is taken."""

    def __init__(self, record: CaseResult, plan: Plan, fetched: Fetched, tools: Tools, clock: Clock, isolate: bool):
        self.record = record
        self.log = Log(plan.settings.fallback_logs)
        self._build_log = Log(plan.settings.fallback_logs)
        self._plan, self._fetched, self._tools, self._clock, self._isolate = plan, fetched, tools, clock, isolate
        self._settings = plan.settings
        self._env = plan.environment()
        self._leases: Sequence[int] = ()
        self._units: Sequence[Unit] = ()
        self._pids: set[int] = set()
        self._leak: str | None = None
        self._share_key: str | None = None

    def run(self) -> None:
        try:
            if self._settings.scripted():
                self._script()
            else:
                self._run()
            if self.record.cause and self.record.cause.type == "WrongPlatform":
                hidden = self._tools.doctor.unregistered(self._plan.packages, self._env, self._clock)
                self.record.cause = hidden or self.record.cause
        except NoVerdict as none:
            self.record.status, self.record.cause = none.status, none.cause
        finally:
            self.log.feed(self._build_log.text().encode())

    def _script(self) -> None:
        request, settings = contract.request(self._plan, self._fetched.engine), self._settings
        with self._devices(gated=settings.stage == "call" and not settings.contract):
            run = follow(self._start(request), self._clock, settings.timeouts, request["platform"], lambda _: None)
            self._pids |= run.pids
        contract.conclude(self.record, self._plan, run, self.log)
        if self._leak and self.record.status in WORKING:
            self.record.status = "leaked"
            self.record.cause = Cause(type="MemoryLeak", message=self._leak, phase="release")

    def _run(self) -> None:
        record = self.record
        if self._plan.engine.get("load_format") == "dummy" and self._settings.stage == "generate":
            message = "random weights cannot show that output is right; use real ones, or 'stage: config'"
            raise NoVerdict("blocked", message, "NoReference")
        with self._devices(gated=self._settings.stage == "generate"):
            run = self._engine()
        if run.resolved:
            record.arguments = run.resolved["arguments"]
        result = self._share(run)
        if result:
            values, record.evidence = effective.from_engine(result)
            record.steps_not_run = effective.steps_not_run(result, record.evidence)
            effective.compare(record, self._plan, values)
        elif run.resolved and not run.failure:
            effective.compare(record, self._plan, effective.from_config(run.resolved["config"]))
        record.fallbacks += [f"logged: {line}" for line in (self._build_log.matches | self.log.matches).values()]

        leak = self._leak
        if result and (wrong := self._judge(result)):
            record.status, record.cause = "wrong_output", wrong
        elif run.failure:
            record.status, record.cause = run.failure
        elif leak:
            record.status, record.cause = "leaked", Cause(type="MemoryLeak", message=leak, phase="release")
        else:
            record.status = "fallback" if record.fallbacks else "supported"
        if leak and record.status != "leaked":
            record.evidence["leak"] = leak

    @contextlib.contextmanager
    def _devices(self, gated: bool) -> Iterator[None]:
        """Hold this case's units, between the two memory gates."""
        plan, clock, limits = self._plan, self._clock, self._settings.memory
        shm = PARALLEL_SHM_BYTES if plan.count > 1 else SHM_BYTES
        if gated and (problem := shm_problem(shm if limits.shm_bytes is None else limits.shm_bytes)):
            raise NoVerdict("blocked", problem, "SharedMemoryFull", "memory")
        if self._settings.contract or not plan.hardware.device.exclusive:
            yield
            return
        gate, timeout = plan.hardware.gate, self._settings.timeouts.memory
        clock.enter("lease")

        def prefer(unit: Unit) -> bool:
            clock.check()  # Asked at every try, so a wait for a lease ends with the budget.
            return not gate.stuck(unit)

        with lease(plan.units, plan.count, prefer=prefer) as held:
            self._leases, self._units = held.fds, held.units
            self._env = with_variables(self._env, plan.hardware.device.visibility(plan.hardware.host, held.units))
            if not gated:
                yield
                return
            clock.enter("memory", timeout)
            before = gate.before(held.units, plan.memory_share(), limits, min(timeout, clock.budget_left()))
            self._note_memory(before, None)
            if before.problem:
                clock.check()
                raise NoVerdict("blocked", before.problem, "DeviceBusy", "memory")
            yield
            clock.enter("release")
            after = gate.after(held.units, limits, min(timeout, clock.budget_left()), self._pids)
            if after.problem:
                clock.check()
            self._note_memory(before, after)
            self._leak = self._leak or after.problem

    def _note_memory(self, before: Verdict, after: Verdict | None) -> None:
        self.record.gate = before.not_applied or (after.not_applied if after else None)
        lasts = after.memory if after else [None] * len(self._units)
        self.record.memory = [
            MemoryUse(
                unit=unit.id,
                total=first.total_bytes if first else None,
                before=first.used_bytes if first else None,
                after=last.used_bytes if last else None,
            )
            for unit, first, last in zip(self._units, before.memory, lasts, strict=True)
        ]

    def _request(self) -> dict[str, Any]:
        return {
            "job": "engine",
            "platform": self._plan.hardware.device.platform,
            "engine": self._fetched.engine,
            "modes": self._plan.modes,
            "shrink": self._settings.workload.shrink,
            "ranks": self._settings.workload.ranks,
            "preempt": self._settings.prove.preemption,
            "identify": self._settings.stage == "generate",
        }

    def _engine(self) -> EngineRun:
        if self._settings.compile_cache == "any" or self._settings.stage != "generate":
            return self._job(self._request(), None)
        with compile_cache.empty(self._tools.launcher.scratch) as cache:
            run = self._job(self._request(), cache)
            if self._settings.compile_cache == "cold" or run.failure:
                return run
            self._build_log.say("building again, with the compile cache that the first build left")
            return self._job(self._request(), cache)

    def _job(self, request: dict[str, Any], fixed: compile_cache.Cache | None) -> EngineRun:
        """Run one engine job. With a `fixed` cache it is always built."""
        job = self._start(request)
        caches = [fixed] if fixed else []
        with job, contextlib.ExitStack() as stack:

            def decide(resolved: Event) -> dict[str, str] | None:
                if self._settings.stage != "generate":
                    return None
                if not fixed and not self._isolate:
                    self._share_key = self._key(resolved)
                    if self._share_key in self._tools.shared:
                        return None
                if not fixed:
                    caches.append(stack.enter_context(self._cache(resolved)))
                if self._settings.judge.reference == "transformers" and not self._isolate:
                    self._tools.reference.load(self._fetched)
                job.log = self._build_log
                return {name: path for name, path in caches[0].variables().items() if name not in self._plan.env}

            run = follow(job, self._clock, self._settings.timeouts, request["platform"], decide)
            self._pids |= run.pids
            if caches and not fixed:
                if caches[0].warm:
                    self.record.shortcuts.append("compile cache")
                if not run.failure:
                    caches[0].keep()
        return run

    def _start(self, request: dict[str, Any]) -> Job:
        launcher, log = self._tools.launcher, self._build_log if self._pids else self.log
        self._clock.enter("import", self._settings.timeouts.build)
        if not self._isolate:
            preload = request.get("preload") or {"job": "engine", "model": self._fetched.engine["model"]}
            if job := launcher.fork(request, preload, self._env, log, self._clock, self._leases):
                self.record.shortcuts = ["fork"]
                return job
            self._clock.enter("import", self._settings.timeouts.build)
        return launcher.start(request, self._env, log, self._leases)

    def _key(self, resolved: Event) -> str:
        """The engine, its units, and everything of the case that shapes or watches its run."""
        watching = self._settings.model_dump(include={"workload", "timeouts", "memory", "fallback_logs"})
        units = [unit.key for unit in self._units]
        return digest([self._same(resolved), self._plan.case.device, units, watching, self._settings.prove.preemption])

    def _same(self, resolved: Event) -> list[Any]:
        """A variable that the case sets counts, even if the fingerprint takes its name for a CI service's."""
        return [resolved["fingerprint"], self._plan.env]

    def _cache(self, resolved: Event) -> contextlib.AbstractContextManager[compile_cache.Cache]:
        scratch, hardware = self._tools.launcher.scratch, self._plan.hardware
        if self._isolate:
            return compile_cache.empty(scratch)
        software = [self._plan.packages.installed, self._plan.packages.python, resolved["code"]]
        device = [hardware.inventory.driver, [unit.name for unit in self._units or hardware.inventory.units]]
        key = digest([self._same(resolved), software, device])
        return compile_cache.lasting(compile_cache.root(hardware.host.env), key, scratch)

    def _share(self, run: EngineRun) -> Event | None:
        """The result that this case rests on: its own, offered to later cases, or an earlier case's."""
        shared, key = self._tools.shared, self._share_key
        if key is None or run.failure or self._leak:
            return run.result
        if run.result:
            if len(shared) >= MAX_SHARED:
                del shared[next(iter(shared))]
            shared[key] = SharedRun(self.record.name, run.result, self._build_log.text(), self._build_log.matches)
            return run.result
        earlier = shared[key]
        self.record.shared_with = earlier.case
        self.record.shortcuts.append("shared engine")
        self.log.say(f"this is the very engine that {earlier.case} ran; the rest is that run's log")
        self._build_log = Log()
        self._build_log.feed(earlier.log.encode())
        self._build_log.matches = earlier.matches
        return earlier.result

    def _judge(self, result: Event) -> Cause | None:
        """Returns why the output is wrong, if it is."""
        try:
            samples = judge.samples(result)
        except judge.Malformed as malformed:
            self.record.judgement = Judgement(reference="none needed", wrong_steps=[malformed.step])
            return malformed.cause
        weaker = []
        if result["logprobs"] is None:
            weaker.append("this vLLM does not draft with logprobs on, so only the gaps were judged")
        questions = [sample.question() for sample in samples]
        self._clock.enter("score", self._settings.timeouts.score)
        try:
            if self._settings.judge.reference == "eager":
                raise CannotRun("the matrix asks for it")
            scores, name = self._tools.reference.score(self._fetched, questions, self._clock), "transformers float32"
        except CannotRun as why:
            scores, name = self._score_eagerly(questions, result["settings"]), "vLLM, eager"
            weaker.append(f"scored by the same engine in eager mode: {why}")
            if self.record.effective["cudagraph_mode"] == self.record.effective["compilation_mode"] == "NONE":
                self.record.unverified.append("output")
        finally:
            if self._isolate:
                self._tools.reference.forget()
        limits, looser = judge.bounds(result["settings"], self._settings.judge, scores)
        self.record.judgement, wrong = judge.weigh(samples, scores, limits, name)
        self.record.judgement.weaker = "; ".join(weaker + looser) or None
        return wrong or acceptance.too_low(self.record, self._settings.prove)

    def _score_eagerly(self, questions: list[dict[str, Any]], settings: dict[str, Any]) -> list[dict[str, Any]]:
        dropped = ("speculative_config", "compilation_config", "data_parallel_size")
        engine = {name: value for name, value in self._fetched.engine.items() if name not in dropped}
        # The longest request fills the context, and scoring it takes one token more.
        engine |= {"enforce_eager": True, "enable_prefix_caching": False, "max_logprobs": 20}
        engine |= {"max_model_len": settings["max_model_len"] + 1, "num_gpu_blocks_override": None}
        self._env["VLLM_ALLOW_LONG_MAX_MODEL_LEN"] = "1"
        modes = {"backend": self._plan.modes["backend"], "cudagraph_mode": AUTO, "compilation_mode": "NONE"}
        request = self._request() | {"engine": engine, "modes": modes, "score": questions}
        memory = self.record.memory
        with self._devices(gated=True), compile_cache.empty(self._tools.launcher.scratch) as cache:
            self._build_log.say("building the eager engine that serves as the reference")
            run = self._job(request, cache)
        self.record.memory = memory
        if run.result is None:
            why = f"{run.failure[1].type}: {run.failure[1].message}" if run.failure else "no result"
            raise NoVerdict("blocked", f"the eager reference failed: {why}", "ReferenceFailed", "score")
        return finite(run.result["scores"])
