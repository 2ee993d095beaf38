"""Gives an engine its device units for as long as it runs.

`reserved` does these steps in order: lease the units, call the setup hook, wait for free memory, run the engine, look
for a leak, call the teardown hook, and release the units. A unit that has a hardware fault or disappears on the way is
taken out of the run.

A case is one test: one combination of a matrix's values. A unit is one card or chip that a case can have to itself. A
lease is a lock on it. The memory gate is the pair of checks around an engine: the wait for free memory, and the search
for a leak. The time budget is the limit on the duration of the whole run.
"""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from harness.devices.gate import GateResult, shm_problem
from harness.devices.lease import lease
from harness.devices.protocol import Memory, Unit
from harness.judging.failure import Failure, FailureKind, NoVerdict
from harness.results.record import Cause, MemoryUse
from harness.run.context import Context
from harness.run.deciding.next_attempt import DEVICE_LOST
from harness.run.observing.observation import Observation
from harness.run.planning.plan import Plan, with_variables

SHM_BYTES = 16 * 2**20
"""How much of `/dev/shm` must be free, unless the case sets `memory.shm_bytes`."""
PARALLEL_SHM_BYTES = 256 * 2**20
"""A parallel engine needs more of `/dev/shm`, because vLLM's workers share a ring buffer of ten 16 MiB chunks."""


class Needs(enum.Enum):
    """What a case needs of its device."""

    NOTHING = "runs without the hardware"
    UNITS = "may look at its units, and takes none of their memory"
    MEMORY = "takes memory on its units"


@dataclass(frozen=True)
class Reservation:
    """What an engine is started with."""

    env: dict[str, str]
    """The engine's whole environment, including the variables that select its units."""
    units: tuple[Unit, ...] = ()
    locks: tuple[int, ...] = ()
    """The descriptors of the leases. A child that inherits them keeps the units leased until it exits."""
    prefill_visibility: Mapping[str, str | None] = field(default_factory=dict)
    """For a pair of engines, the variables that select the prefill engine's units. `env` selects the others."""


@dataclass(frozen=True)
class MemoryReadings:
    """What the memory gate found around one engine."""

    uses: tuple[MemoryUse, ...] = ()
    not_applied: str | None = None
    """Why the gate could not decide."""
    leak: str | None = None
    lost: Failure | None = None
    """Set if a unit had disappeared after the case. Any failure is then the hardware's, and not the case's."""


class _UnitLost(Exception):
    """A leased unit was lost before the engine started, so the case can lease another."""


def reserved(
    context: Context,
    needs: Needs,
    observe: Callable[[Reservation], Observation],
    before_teardown: Callable[[Observation, MemoryReadings], Observation] = lambda observation, memory: observation,
) -> tuple[Observation, MemoryReadings]:
    """Reserve what the case needs, and call `observe` to run its engine.

    If too little memory is free, `observe` is not called, and the returned observation has that as its failure.
    `before_teardown` gets the results early, so that they can be stored before a user's hook runs. It returns the
    observation that this function then returns.
    """
    if needs is Needs.MEMORY and (problem := _shared_memory_problem(context)):
        return _never_started("SharedMemoryFull", problem), MemoryReadings()
    if not context.turn.is_held:  # A case gives up its turn to be judged, and its eager reference needs it back.
        context.host_lock.release()  # The case that has the turn may be waiting for this lock.
        context.turn.take(context.clock)
        context.host_lock.acquire_shared()
    while True:
        with contextlib.suppress(_UnitLost), _leased(context, needs) as reservation:
            try:
                context.hooks.before(reservation.units)
                if not reservation.units:
                    observation, memory = observe(reservation), MemoryReadings()
                else:
                    observation, memory = (_gated if needs is Needs.MEMORY else _ungated)(context, reservation, observe)
                return before_teardown(observation, memory), memory
            finally:
                context.hooks.after(reservation.units)


def predicted_reservation(plan: Plan) -> Reservation | None:
    """What a case with one engine will get if the units of the last case are free. It holds no lease."""
    hardware = plan.hardware
    if not hardware.device.exclusive:
        return Reservation(plan.environment())
    units = hardware.last_leased
    if len(units) != plan.unit_count or not set(units) <= set(plan.units):
        return None
    return Reservation(with_variables(plan.environment(), hardware.device.visibility(hardware.host, units)), units)


def healthy_units(plan: Plan) -> list[Unit]:
    lost = plan.hardware.lost.among(plan.units)
    return [unit for unit in plan.units if unit not in lost]


def _shared_memory_problem(context: Context) -> str | None:
    configured = context.plan.settings.memory.shm_bytes
    default = PARALLEL_SHM_BYTES if context.plan.unit_count > 1 else SHM_BYTES
    return shm_problem(default if configured is None else configured)


@contextlib.contextmanager
def _leased(context: Context, needs: Needs) -> Iterator[Reservation]:
    plan, hardware = context.plan, context.plan.hardware
    if needs is Needs.NOTHING or not hardware.device.exclusive:
        yield Reservation(plan.environment())
        return

    def prefer(unit: Unit) -> bool:
        context.clock.check()  # `lease` calls this at every poll, so the wait ends when the budget does.
        return not hardware.gate.stuck(unit)  # A unit is stuck if an earlier wait for its memory timed out.

    context.clock.enter("lease")
    units = healthy_units(plan)
    if len(units) < plan.unit_count:
        lost = ". ".join(hardware.lost.among(plan.units).values())
        raise NoVerdict(_device_lost(f"too few units are left. {lost}", "lease"))
    if len(hardware.last_leased) == plan.unit_count:  # An engine's result can be reused only on the same units.
        units.sort(key=lambda unit: unit not in hardware.last_leased)
    context.host_lock.release()  # The case that holds the units may be waiting to have the host's cores alone.
    with lease(units, plan.unit_count, prefer=prefer) as held:
        context.host_lock.acquire_shared()
        if hardware.lost.among(held.units):  # The case that held them before may have lost one.
            raise _UnitLost
        hardware.last_leased = held.units
        own, of_prefill = held.units[: plan.engine.unit_count], held.units[plan.engine.unit_count :]
        env = with_variables(plan.environment(), hardware.device.visibility(hardware.host, own))
        prefill_visibility = hardware.device.visibility(hardware.host, of_prefill) if of_prefill else {}
        yield Reservation(env, held.units, held.fds, prefill_visibility)


def _ungated(
    context: Context, reservation: Reservation, observe: Callable[[Reservation], Observation]
) -> tuple[Observation, MemoryReadings]:
    """Run a case that takes no device memory.

    Reading the units can take longer than such a case, so they are checked only after a crash or a hang.
    """
    observation, units = observe(reservation), reservation.units
    failure = observation.failure
    if _take_out_if_faulty(context, units, observation) or not (
        failure and failure.kind in (FailureKind.CRASH, FailureKind.HANG)
    ):
        return observation, MemoryReadings()
    return observation, MemoryReadings(lost=_lost_units_failure(context, units, context.plan.hardware.gate.read(units)))


def _gated(
    context: Context, reservation: Reservation, observe: Callable[[Reservation], Observation]
) -> tuple[Observation, MemoryReadings]:
    """Run a case between the two readings of the memory gate."""
    plan, clock, units = context.plan, context.clock, reservation.units
    gate, limits, timeout = plan.hardware.gate, plan.settings.memory, plan.settings.timeouts.memory
    clock.enter("memory", timeout)
    share = max(engine.memory_share(plan.packages) for engine in plan.engines)
    before = gate.before(units, share, limits, min(timeout, clock.budget_left()))
    if _lost_units_failure(context, units, before.memory):
        raise _UnitLost
    if before.problem:
        clock.check()  # If the budget cut the wait short, the status is `not_run`, rather than `blocked`.
        return _never_started("DeviceBusy", before.problem), _readings(units, before, None)
    observation = observe(reservation)
    if _take_out_if_faulty(context, units, observation) or observation.cut_off():
        return observation, _readings(units, before, None)
    clock.enter("release")
    after = gate.after(units, limits, min(timeout, clock.budget_left()), observation.pids)
    if after.problem and not observation.failure:
        clock.check()  # A wait that the budget cut short shows no leak. The engine's own failure stands anyway.
    if after.taken_by_others and observation.failure and observation.failure.kind is FailureKind.MEMORY:
        observation = replace(observation, failure=_memory_taken_by_others(observation.failure, after.taken_by_others))
    return observation, replace(_readings(units, before, after), lost=_lost_units_failure(context, units, after.memory))


def _take_out_if_faulty(context: Context, units: Sequence[Unit], observation: Observation) -> bool:
    """Whether the engine reported a hardware fault. If it did, all of the case's units are taken out of the run.

    A runtime seldom says which unit had the fault.
    """
    failure = observation.failure
    if not (failure and failure.cause and failure.kind is FailureKind.HARDWARE):
        return False
    which = "it" if len(units) == 1 else f"one of {len(units)} units"
    said = failure.cause.message.partition("\n")[0]
    context.plan.hardware.take_out(dict.fromkeys(units, f"{which} had a fault in {context.plan.case.name}: {said}"))
    return True


def _lost_units_failure(context: Context, units: Sequence[Unit], readings: Sequence[Memory | None]) -> Failure | None:
    gone = context.plan.hardware.take_out_missing(units, readings, context.plan.settings.timeouts.memory)
    return _device_lost(gone, context.clock.phase) if gone else None


def _device_lost(message: str, phase: str) -> Failure:
    return Failure(FailureKind.HARDWARE, Cause(type=DEVICE_LOST, message=message, phase=phase))


def _memory_taken_by_others(failure: Failure, taken: str) -> Failure:
    """Turn an out-of-memory failure into a busy device, because other processes took memory during the case."""
    assert failure.cause is not None
    message = f"{taken}. The engine then ran out of memory: {failure.cause.message}"
    return Failure(FailureKind.UNAVAILABLE, failure.cause.model_copy(update={"type": "DeviceBusy", "message": message}))


def _never_started(cause_type: str, message: str) -> Observation:
    return Observation(
        failure=Failure(FailureKind.UNAVAILABLE, Cause(type=cause_type, message=message, phase="memory"))
    )


def _readings(units: Sequence[Unit], before: GateResult, after: GateResult | None) -> MemoryReadings:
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
