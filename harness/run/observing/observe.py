"""Exchanges messages with one child process until it ends, and enforces the deadline of each phase.

This is the only code in pytest's process that talks to a running engine. `harness.child.protocol.engine` has the
messages.

A case is one test: one combination of a matrix's values. A unit is one card or chip that a case can have to itself. A
workload is a set of requests and the check of their output. A step here is a named part of a workload, and not a
forward pass. The time budget is the limit on the duration of the whole run.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from harness.child.exceptions import PrefillEngineFailed
from harness.child.protocol.common import Finished, Phase, Raised
from harness.child.protocol.contract import ContractReport
from harness.child.protocol.engine import (
    BuildDecision,
    CalibrationRequest,
    CalibrationResult,
    EngineArguments,
    HostLockGranted,
    HostLockRequest,
    MemoryInUse,
    MemoryQuery,
    MoreWork,
    MoreWorkQuery,
    Platform,
    ResolvedConfig,
    StepStarted,
    WorkloadOutput,
    WorkloadSpec,
    WorkloadStarted,
)
from harness.child.protocol.readback import ReadBack
from harness.child.protocol.transcript import Action
from harness.child.protocol.wire import Message
from harness.devices import registry
from harness.devices.errors import ErrorPatterns, errors_of
from harness.devices.protocol import Device, Unit
from harness.judging.failure import Failure, FailureKind
from harness.results.record import FORK, Cause
from harness.run.context import Context
from harness.run.diagnosis.ending import JobEnding, diagnose, oom_kills
from harness.run.observing.observation import Observation, Provenance
from harness.run.process.child import Child, Expired
from harness.run.process.clock import CUT_OFF, Clock, OverBudget
from harness.run.process.log import Log
from harness.run.reserving import calibration

NO_BUILD = BuildDecision(build=False)
WRONG_PLATFORM = "WrongPlatform"
"""The type of a failure's cause if vLLM started on a platform other than the device's."""
HANGING_SHARE = 0.5
"""A child that the time budget stops is called hanging if it was silent for this share of its phase so far."""

M = TypeVar("M", bound=Message)


def observe(
    context: Context, units: Sequence[Unit], child: Child, decide_build: Callable[[ResolvedConfig], BuildDecision]
) -> Observation:
    """Follow `child` to its end, close it, and return what it reported.

    `decide_build` gets the configuration that vLLM resolved. It says whether to build the engine, and with which
    environment variables.
    """
    observer = _Observer(context, units, child, decide_build)
    try:
        with context.log.awaiting(observer.build_log), child:
            failure = observer.run()
    finally:
        context.log.feed(observer.build_log.text().encode())
    platform = observer.last_of(Platform)
    if platform and not _is_unloaded_plugin(failure):
        failure = _wrong_platform(platform, context.plan.hardware.device) or failure
    return replace(observer.observation(), failure=_with_step(failure, observer.step))


class _Observer:
    """Collects a child's messages, and answers those for which the child waits."""

    def __init__(
        self,
        context: Context,
        units: Sequence[Unit],
        child: Child,
        decide_build: Callable[[ResolvedConfig], BuildDecision],
    ) -> None:
        self._context = context
        self._clock = context.clock
        self._units = units
        self._child = child
        self._decide_build = decide_build
        self._building = False
        self._complete = False
        self._startup: dict[str, float] = {}
        self.messages: list[Message] = []
        self.workload: str | None = None
        self.step: str | None = None
        """The step that the running workload began last."""
        self.build_log = Log(context.plan.settings.fallback_logs)

    def all_of(self, message_type: type[M]) -> tuple[M, ...]:
        return tuple(message for message in self.messages if isinstance(message, message_type))

    def last_of(self, message_type: type[M]) -> M | None:
        return next((message for message in reversed(self.messages) if isinstance(message, message_type)), None)

    def observation(self) -> Observation:
        """What has been observed so far, without any failure."""
        return Observation(
            platform=self.last_of(Platform),
            engine_arguments=self.last_of(EngineArguments),
            resolved=self.last_of(ResolvedConfig),  # The configuration, with vLLM's defaults filled in.
            read_backs=self.all_of(ReadBack),  # What vLLM's workers reported about what really ran.
            actions=self.all_of(Action),  # The calls that the workloads made to the engine.
            outputs=self.all_of(WorkloadOutput),
            running_workload=self.workload,
            contract_report=self.last_of(ContractReport),  # From a case that only calls a plugin's code.
            # A fallback here is a log line which says that vLLM did not do as requested.
            logged_fallbacks=tuple(self._context.log.matches.values()),
            build_log=self.build_log.text(),
            build_fallbacks=tuple(self.build_log.matches.values()),
            startup=self._startup,
            hardware=tuple(sorted({unit.name for unit in self._units or self._context.plan.hardware.inventory.units})),
            pids=frozenset(self._child.pids),
            provenance=Provenance((FORK,) if self._child.forked else ()),  # What was reused to save time.
        )

    def run(self) -> Failure | None:
        """Handle messages until the child ends or its time is up. Returns the failure, if there is one."""
        kills = oom_kills()
        timeout = None
        try:
            while (message := self._child.next(self._clock)) and self._handle(message):
                # The check for leaked memory needs the workers' process ids, but runs after they have exited. Listing
                # processes reads all of /proc, so it is done only before and after the build and after each workload.
                if self._building and isinstance(message, (ResolvedConfig, ReadBack)):
                    self._child.processes()
        except Expired:
            reason = f"the {self._clock.phase} phase passed its deadline of {self._clock.allowed:g} s"
            timeout = _cause_with_stacks(self._child, self._clock, "Timeout", reason)
        except OverBudget:
            return cut_off(self._child, self._clock)
        self._child.close()
        ending = JobEnding(
            phase=self._clock.phase,
            entered=self._clock.entered,  # When that phase began.
            incidents=self._child.incidents(),  # The errors that the engine's processes recorded.
            raised=self.last_of(Raised),
            timeout=timeout,
            returncode=self._child.returncode,
            complete=self._complete,
            host_ran_out=oom_kills() > kills,  # The kernel killed a process for lack of memory.
            output=self._child.last_output(),
            patterns=ErrorPatterns(errors_of(self._context.plan.hardware.device)),
        )
        failure = diagnose(ending)
        return _with_role(failure, ending) if self._context.plan.prefill else failure

    def _handle(self, message: Message) -> bool:
        """Store a message and answer it if necessary. Returns whether more messages can follow."""
        self.messages.append(message)
        match message:
            case Phase(name):
                self._record_startup_time()
                timeouts = self._context.plan.settings.timeouts
                allowed = {"generate": timeouts.generate, "call": timeouts.generate, "shutdown": timeouts.shutdown}
                self._clock.enter(name, allowed.get(name, timeouts.build))
            case ResolvedConfig():
                # The child checks only the platform's name, which the platforms of two devices may share.
                platform = self.last_of(Platform)
                wrong = platform and _wrong_platform(platform, self._context.plan.hardware.device)
                # `identity` is what tells this engine from others. The child sends it only if it could build one.
                decision = NO_BUILD if wrong or not message.identity else self._decide_build(message)
                self._building, self._complete = decision.build, not decision.build
                if decision.build:
                    self._child.log = self.build_log
                self._child.send(replace(decision, may_fork_server=self._child.forked))
                self._context.turn.let_the_next_prepare()
            case WorkloadStarted(workload):
                self.workload = workload
            case StepStarted(name):
                self.step = name
            case MemoryQuery():
                self._child.send(MemoryInUse(self._memory_in_use()))
            case HostLockRequest(exclusive):
                self._lock_host(exclusive)
                self._child.send(HostLockGranted())
            case CalibrationRequest():  # Time a standard CPU task, to show how fast the host is at this moment.
                self._child.send(CalibrationResult(calibration.seconds()))
            case MoreWorkQuery():  # `vllm-matrix shrink` keeps an engine running, to try smaller requests on it.
                self._child.send(MoreWork(self._more_work()))
            case WorkloadOutput():
                self.workload = self.step = None
            case ReadBack(final=True) | ContractReport() | Finished():  # Each says that the child did all its work.
                self._complete = True
        return not isinstance(message, Raised)

    def _record_startup_time(self) -> None:
        """Record the duration of the phase that is ending. A forked child has no import time to record."""
        phase = self._clock.phase
        if phase in ("configure", "build") or (phase == "import" and not self._child.forked):
            self._startup[phase] = self._startup.get(phase, 0) + time.monotonic() - self._clock.entered
            self._startup[phase] += self._child.early_seconds.pop(phase, 0)

    def _lock_host(self, exclusive: bool) -> None:
        """Wait for the lock on the host's cores, which an engine that is being timed holds exclusively.

        The deadline then restarts, so that the wait does not use up the phase's time.
        """
        host_lock = self._context.host_lock
        if exclusive:
            host_lock.acquire_exclusive()
        else:
            host_lock.acquire_shared()
        self._clock.enter("generate", self._context.plan.settings.timeouts.generate)

    def _more_work(self) -> list[WorkloadSpec]:
        more_work = self._context.more_work
        work = more_work(self._context, self.observation()) if more_work else []
        self._clock.enter("generate", self._context.plan.settings.timeouts.generate)
        if work:  # Forget the earlier work, so that the new work is observed as if it were the engine's first.
            kept = [each for each in self.messages if isinstance(each, (Platform, EngineArguments, ResolvedConfig))]
            self.messages, self._complete = [*kept, *map(_without_steps, self.all_of(ReadBack)[-1:])], False
        return work

    def _memory_in_use(self) -> int | None:
        """The bytes in use on all of the case's units, or None if any of them cannot be read."""
        hardware = self._context.plan.hardware
        readings = hardware.device.memory(hardware.host, self._units)
        used = [reading.used_bytes for reading in readings if reading]
        return sum(used) if used and len(used) == len(readings) else None


def _without_steps(read_back: ReadBack) -> ReadBack:
    """The read-back as the workers would give it now. They forget their steps when the engine gets more work."""
    workers = [
        replace(each, activity=replace(each.activity, steps=each.activity.steps and [], drafter=[]))
        for each in read_back.workers
    ]
    return replace(read_back, workers=workers)


def cut_off(child: Child, clock: Clock) -> Failure:
    """The failure of a child that is still running when the time budget ends."""
    spent, silence = time.monotonic() - clock.entered, child.silence()
    doing = "hanging" if silence >= HANGING_SHARE * spent else "at work"
    message = (
        f"cut off by {clock.budget} while {doing}: "
        f"{spent:.0f} s into the {clock.phase} phase, and silent for {silence:.0f} s"
    )
    return Failure(FailureKind.UNFINISHED, _cause_with_stacks(child, clock, CUT_OFF, message), reason=message)


def _cause_with_stacks(child: Child, clock: Clock, cause_type: str, message: str) -> Cause:
    """Get the stacks of a child that is about to be stopped, and put them into its log and into a cause."""
    stacks = child.stacks()
    child.log.say(f"{message}\n{stacks}")
    return Cause(type=cause_type, message=message, phase=clock.phase, traceback=stacks)


def _wrong_platform(platform: Platform, device: Device) -> Failure | None:
    """A failure if vLLM started on a platform other than the device's."""
    started = f"vLLM started on {platform.name or 'no platform'} ({platform.class_name})"
    if not platform.answers_to(device.platform):
        message = f"{started}, not on {device.platform}"
    # A plugin that keeps its tensors on the host has the device type `cpu`, and may still be another device's.
    elif device.platform.lower() != platform.class_name.lower() and (owner := registry.owner_of(platform.class_name)):
        message = f"{started}, which is the platform of the device {owner}"
    else:
        return None
    return Failure(FailureKind.UNAVAILABLE, Cause(type=WRONG_PLATFORM, message=message, phase="import"))


def _is_unloaded_plugin(failure: Failure | None) -> bool:
    """Whether the failure may be a plugin that did not load.

    That explains a wrong platform, so it is reported instead.
    """
    return failure is not None and failure.kind is FailureKind.UNAVAILABLE


def _with_role(failure: Failure | None, ending: JobEnding) -> Failure | None:
    """Say in the message which engine of a pair failed. A hang may be either engine's, so it names none."""
    if not (failure and failure.cause) or failure.kind is FailureKind.HANG:
        return failure
    errors = ending.raised.chain if ending.raised else []
    role = "prefill" if any(error.type == PrefillEngineFailed.__name__ for error in errors) else "decode"
    message = f"{failure.cause.message}\n(in the {role} engine)"
    return replace(failure, cause=failure.cause.model_copy(update={"message": message}))


def _with_step(failure: Failure | None, step: str | None) -> Failure | None:
    if failure and failure.cause and step and failure.cause.phase == "generate":
        return replace(failure, cause=failure.cause.model_copy(update={"step": step}))
    return failure
