"""Holds a case's units around an engine: leased, and between the two readings of the memory gate."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from harness.devices.gate import Verdict, shm_problem
from harness.devices.lease import lease
from harness.devices.protocol import Unit
from harness.results.record import Cause, MemoryUse
from harness.run.context import Context
from harness.run.failure import Failure, Trouble
from harness.run.observation import Observation
from harness.run.plan import with_variables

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


def reserved(
    context: Context, needs: Needs, observe: Callable[[Reservation], Observation]
) -> tuple[Observation, MemoryReadings]:
    """Call `observe` with what it needs. If that is not to be had, the observation is of that alone."""
    if needs is Needs.MEMORY and (problem := _shared_memory_problem(context)):
        return _never_started("SharedMemoryFull", problem), MemoryReadings()
    with _leased(context, needs) as reservation:
        try:
            context.hooks.before(reservation.units)
            if needs is Needs.MEMORY and reservation.units:
                return _gated(context, reservation, observe)
            return observe(reservation), MemoryReadings()
        finally:
            context.hooks.after(reservation.units)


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
    with lease(plan.units, plan.count, prefer=prefer) as held:
        env = with_variables(plan.environment(), hardware.device.visibility(hardware.host, held.units))
        yield Reservation(env, held.units, held.fds)


def _gated(
    context: Context, reservation: Reservation, observe: Callable[[Reservation], Observation]
) -> tuple[Observation, MemoryReadings]:
    plan, clock, units = context.plan, context.clock, reservation.units
    gate, limits, timeout = plan.hardware.gate, plan.settings.memory, plan.settings.timeouts.memory
    clock.enter("memory", timeout)
    before = gate.before(units, plan.memory_share(), limits, min(timeout, clock.budget_left()))
    if before.problem:
        clock.check()  # A wait that the budget cut short shows nothing.
        return _never_started("DeviceBusy", before.problem), _readings(units, before, None)
    observation = observe(reservation)
    if observation.cut_off():
        return observation, _readings(units, before, None)
    clock.enter("release")
    after = gate.after(units, limits, min(timeout, clock.budget_left()), observation.pids)
    if after.problem:
        clock.check()
    return observation, _readings(units, before, after)


def _never_started(kind: str, message: str) -> Observation:
    return Observation(failure=Failure(Trouble.UNAVAILABLE, Cause(type=kind, message=message, phase="memory")))


def _readings(units: Sequence[Unit], before: Verdict, after: Verdict | None) -> MemoryReadings:
    lasts = after.memory if after else [None] * len(units)
    uses = tuple(
        MemoryUse(
            unit=unit.id,
            total=first.total_bytes if first else None,
            before=first.used_bytes if first else None,
            after=last.used_bytes if last else None,
        )
        for unit, first, last in zip(units, before.memory, lasts, strict=True)
    )
    if after is None:
        return MemoryReadings(uses, before.not_applied)
    return MemoryReadings(uses, before.not_applied or after.not_applied, after.problem)
