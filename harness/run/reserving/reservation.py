"""Holds a case's units around an engine: leased, and between the two readings of the memory gate.

A unit that has a fault, or is gone, is taken out of the run here.
"""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from harness.devices.gate import Verdict, shm_problem
from harness.devices.lease import lease
from harness.devices.protocol import Memory, Unit
from harness.judging.failure import Failure, FailureKind, NoVerdict
from harness.results.record import Cause, MemoryUse
from harness.run.context import Context
from harness.run.deciding.next_attempt import DEVICE_LOST
from harness.run.observing.observation import Observation
from harness.run.planning.plan import Plan, with_variables

SHM_BYTES = 16 * 2**20
PARALLEL_SHM_BYTES = 256 * 2**20
"""vLLM's workers talk through a ring of ten 16 MiB chunks."""


class Needs(enum.Enum):
    NOTHING = "runs without the hardware"
    UNITS = "may look at its units, and takes none of their memory"
    MEMORY = "takes memory on its units"


@dataclass(frozen=True)
class Reservation:
    env: dict[str, str]
    """The engine's whole environment, with the choice of units."""
    units: tuple[Unit, ...] = ()
    locks: tuple[int, ...] = ()
    """A child that inherits these keeps the units leased until it is gone."""


@dataclass(frozen=True)
class MemoryReadings:
    uses: tuple[MemoryUse, ...] = ()
    not_applied: str | None = None
    """Why the gate could not decide."""
    leak: str | None = None
    lost: Failure | None = None
    """A unit was gone after the case, so whatever went wrong says nothing of the case."""


class _UnitLost(Exception):
    """Before any engine ran on it, so the case can take another."""


def reserved(
    context: Context, needs: Needs, observe: Callable[[Reservation], Observation]
) -> tuple[Observation, MemoryReadings]:
    """Call `observe` with what it needs. If that is not to be had, the observation is of that alone."""
    if needs is Needs.MEMORY and (problem := _shared_memory_problem(context)):
        return _never_started("SharedMemoryFull", problem), MemoryReadings()
    while True:
        with contextlib.suppress(_UnitLost), _leased(context, needs) as reservation:
            try:
                context.hooks.before(reservation.units)
                if not reservation.units:
                    return observe(reservation), MemoryReadings()
                return (_gated if needs is Needs.MEMORY else _ungated)(context, reservation, observe)
            finally:
                context.hooks.after(reservation.units)


def healthy_units(plan: Plan) -> list[Unit]:
    lost = plan.hardware.lost.among(plan.units)
    return [unit for unit in plan.units if unit not in lost]


def _shared_memory_problem(context: Context) -> str | None:
    given = context.plan.settings.memory.shm_bytes
    default = PARALLEL_SHM_BYTES if context.plan.count > 1 else SHM_BYTES
    return shm_problem(default if given is None else given)


@contextlib.contextmanager
def _leased(context: Context, needs: Needs) -> Iterator[Reservation]:
    plan, hardware = context.plan, context.plan.hardware
    if needs is Needs.NOTHING or not hardware.device.exclusive:
        yield Reservation(plan.environment())
        return

    def prefer(unit: Unit) -> bool:
        context.clock.check()  # Asked at every try, so a wait for a lease ends with the budget.
        return not hardware.gate.stuck(unit)

    context.clock.enter("lease")
    units = healthy_units(plan)
    if len(units) < plan.count:
        lost = ". ".join(hardware.lost.among(plan.units).values())
        raise NoVerdict(_device_lost(f"too few units are left. {lost}", "lease"))
    if len(hardware.last_leased) == plan.count:  # An engine is shared only on the units that it ran on.
        units.sort(key=lambda unit: unit not in hardware.last_leased)
    context.host_lock.release()  # The case that has the units may be waiting for the host to itself.
    with lease(units, plan.count, prefer=prefer) as held:
        context.host_lock.acquire_shared()
        if hardware.lost.among(held.units):  # By the case that this one has waited for.
            raise _UnitLost
        hardware.last_leased = held.units
        env = with_variables(plan.environment(), hardware.device.visibility(hardware.host, held.units))
        yield Reservation(env, held.units, held.fds)


def _ungated(
    context: Context, reservation: Reservation, observe: Callable[[Reservation], Observation]
) -> tuple[Observation, MemoryReadings]:
    """A reading may take longer than such a case, so its units are looked for only after a crash."""
    observation, units = observe(reservation), reservation.units
    failure = observation.failure
    if _had_a_fault(context, units, observation) or not (
        failure and failure.kind in (FailureKind.CRASH, FailureKind.HANG)
    ):
        return observation, MemoryReadings()
    return observation, MemoryReadings(lost=_lost(context, units, context.plan.hardware.gate.read(units)))


def _gated(
    context: Context, reservation: Reservation, observe: Callable[[Reservation], Observation]
) -> tuple[Observation, MemoryReadings]:
    plan, clock, units = context.plan, context.clock, reservation.units
    gate, limits, timeout = plan.hardware.gate, plan.settings.memory, plan.settings.timeouts.memory
    clock.enter("memory", timeout)
    before = gate.before(units, plan.memory_share(), limits, min(timeout, clock.budget_left()))
    if _lost(context, units, before.memory):
        raise _UnitLost
    if before.problem:
        clock.check()  # A wait that the budget cut short shows nothing.
        return _never_started("DeviceBusy", before.problem), _readings(units, before, None)
    observation = observe(reservation)
    if _had_a_fault(context, units, observation) or observation.cut_off():
        return observation, _readings(units, before, None)
    clock.enter("release")
    after = gate.after(units, limits, min(timeout, clock.budget_left()), observation.pids)
    if after.problem:
        clock.check()
    if after.crowded and observation.failure and observation.failure.kind is FailureKind.MEMORY:
        observation = replace(observation, failure=_crowded_out(observation.failure, after.crowded))
    return observation, replace(_readings(units, before, after), lost=_lost(context, units, after.memory))


def _had_a_fault(context: Context, units: Sequence[Unit], observation: Observation) -> bool:
    """If so, this takes out all of the case's units: a runtime seldom says which of them it was."""
    failure = observation.failure
    if not (failure and failure.cause and failure.kind is FailureKind.HARDWARE):
        return False
    which = "it" if len(units) == 1 else f"one of {len(units)} units"
    said = failure.cause.message.partition("\n")[0]
    context.plan.hardware.take_out(dict.fromkeys(units, f"{which} had a fault in {context.plan.case.name}: {said}"))
    return True


def _lost(context: Context, units: Sequence[Unit], readings: Sequence[Memory | None]) -> Failure | None:
    gone = context.plan.hardware.look_for(units, readings, context.plan.settings.timeouts.memory)
    return _device_lost(gone, context.clock.phase) if gone else None


def _device_lost(message: str, phase: str) -> Failure:
    return Failure(FailureKind.HARDWARE, Cause(type=DEVICE_LOST, message=message, phase=phase))


def _crowded_out(failure: Failure, crowded: str) -> Failure:
    assert failure.cause is not None
    message = f"{crowded}. The engine then ran out of memory: {failure.cause.message}"
    return Failure(FailureKind.UNAVAILABLE, failure.cause.model_copy(update={"type": "DeviceBusy", "message": message}))


def _never_started(kind: str, message: str) -> Observation:
    return Observation(failure=Failure(FailureKind.UNAVAILABLE, Cause(type=kind, message=message, phase="memory")))


def _readings(units: Sequence[Unit], before: Verdict, after: Verdict | None) -> MemoryReadings:
    lasts = after.memory if after else [None] * len(units)
    uses = tuple(
        MemoryUse(
            unit=unit.id,
            total=first.total_bytes if first else None,
            before=first.used_bytes if first else None,
            after=last.used_bytes if last else None,
            held_by_case=after is not None and unit in after.held_by_case,
        )
        for unit, first, last in zip(units, before.memory, lasts, strict=True)
    )
    if after is None:
        return MemoryReadings(uses, before.not_applied)
    return MemoryReadings(uses, before.not_applied or after.not_applied, after.problem)
