"""The memory gate, which reads each unit's memory before and after a case.

A case starts only when its units have enough free memory, so it is not blamed for a card that was full already. After
the case its memory must be free again, so a leak is blamed on the case that made it.

A *case* is one test, and a *unit* is one card or chip that a case can have to itself. A reading's `unlisted_bytes` is
the used memory that the vendor's tool assigns to no process, and its `allowed_drift` is how much an idle unit's use may
vary by itself.
"""

from __future__ import annotations

import math
import shutil
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from harness.devices.amounts import size, usage
from harness.devices.leaks import allowed_drift, left_over, taken_by_others, unlisted_bytes
from harness.devices.protocol import Device, Host, Inventory, Memory, Unit
from harness.matrix.schema.settings import MemoryGate

SHM = "/dev/shm"
FIRST_POLL_SECONDS = 0.05
LAST_POLL_SECONDS = 1.0
# A unit may have enough room, and yet more in use than usual because an earlier process is still releasing memory. The
# gate waits this long for that to end, since memory that is released during a case would hide the case's own leak.
SETTLE_SECONDS = 10.0
# `Gate.stuck` reads a full unit again after this long.
RECHECK_SECONDS = 10.0
# A unit that could be read earlier counts as unreadable after this many failed readings.
READ_TRIES = 3


@dataclass(frozen=True)
class GateResult:
    """What the gate found before a case, or after it."""

    problem: str | None
    """Before a case, why it cannot start. After it, a description of its leak. None if all is well."""
    not_applied: str | None
    """Why the gate could not check some unit, such as that its memory could not be read."""
    memory: tuple[Memory | None, ...]
    """The last reading of each unit."""
    held_by_case: tuple[Unit, ...] = ()
    """The units on which the vendor's tool lists one of the case's processes as holding the leaked memory."""
    taken_by_others: str | None = None
    """A description of the memory that other processes took during the case, if they took any."""


@dataclass
class _Stuck:
    """Records that a unit's use stayed above `limit` bytes for a whole timeout."""

    limit: int
    lowest: Memory
    """The lowest reading since then."""
    checked: float
    """When it was last read, on the monotonic clock."""


@dataclass
class _UnitHistory:
    """What the gate remembers of one unit."""

    idle: int | None = None
    """The lowest `unlisted_bytes` of any reading. None if the unit has never been read."""
    level: int | None = None
    """The `unlisted_bytes` after the last case, or at the start of the run."""
    before: Memory | None = None
    """The reading just before the case that is running."""
    stuck: _Stuck | None = None


class Gate:
    """The memory gate of one device. Call `before` and `after` without releasing the units' locks in between.

    The memory after a case is compared with the reading just before that case. Only that reading is sure to include
    earlier cases' leaks, and to exclude other runs' engines.
    """

    def __init__(self, device: Device, host: Host, inventory: Inventory) -> None:
        self._device = device
        self._host = host
        self._history = {unit.key: _UnitHistory() for unit in inventory.units}
        for unit, memory in zip(inventory.units, self._read(inventory.units), strict=True):
            self._history[unit.key].level = unlisted_bytes(memory) if memory else None

    def before(self, units: Sequence[Unit], share: float, settings: MemoryGate, timeout: float) -> GateResult:
        """Wait until each unit has the fraction `share` of its memory free, and uses no more than `settings` allows."""
        settled_by = time.monotonic() + SETTLE_SECONDS

        def limit(memory: Memory) -> int:
            return min([memory.total_bytes - math.ceil(share * memory.total_bytes), *_thresholds(memory, settings)])

        def earlier_full_reading(unit: Unit) -> Memory | None:
            """If an earlier wait shows that this case would not fit either, the reading that shows it."""
            stuck = self._history[unit.key].stuck
            return stuck.lowest if stuck and stuck.lowest.used_bytes > limit(stuck.lowest) else None

        def must_wait(unit: Unit, memory: Memory) -> bool:
            level = self._history[unit.key].level
            risen = level is not None and unlisted_bytes(memory) > level + allowed_drift(memory)
            return memory.used_bytes > limit(memory) or (risen and time.monotonic() < settled_by)

        readings = self._wait(units, must_wait, timeout, give_up=lambda: any(map(earlier_full_reading, units)))
        was_full_earlier = any(map(earlier_full_reading, units))
        waited = "an earlier case already waited, and it stayed busy" if was_full_earlier else f"waited {timeout:g} s"
        problems = []
        for unit, reading in zip(units, readings, strict=True):
            history = self._history[unit.key]
            history.before = reading
            memory = reading or earlier_full_reading(unit)
            if memory and memory.used_bytes > limit(memory):
                if earlier_full_reading(unit) or not was_full_earlier:
                    history.stuck = _Stuck(limit(memory), memory, time.monotonic())
                need = _need(memory, share, settings)
                problems.append(f"{self._unit_name(unit)} is busy: {usage(memory)}; the case needs {need} ({waited})")
            elif memory:
                history.level = unlisted_bytes(memory)
        return self._result(units, readings, problems, [])

    def after(
        self, units: Sequence[Unit], settings: MemoryGate, timeout: float, case_pids: Collection[int]
    ) -> GateResult:
        """Wait until the case's memory is free again. `case_pids` are the ids of the case's processes."""

        def must_wait(unit: Unit, memory: Memory) -> bool:
            before = self._history[unit.key].before
            if before is None or memory.used_bytes <= min(_thresholds(memory, settings), default=-1):
                return False
            return left_over(before, memory, case_pids).size > allowed_drift(memory)

        readings = self._wait(units, must_wait, timeout)
        leaks, undecided, held_by_case, others = [], [], [], []
        for unit, memory in zip(units, readings, strict=True):
            history, unit_name = self._history[unit.key], self._unit_name(unit)
            before = history.before
            if memory and not before:
                undecided.append(f"the memory of {unit_name} could not be read before the case")
            elif memory and before:
                left = left_over(before, memory, case_pids)
                levels = f"{size(before.used_bytes)} used before the case, now {usage(memory)}"
                if (taken := taken_by_others(before, memory, case_pids)) > allowed_drift(memory):
                    others.append(f"other processes took {size(taken)} on {unit_name} during the case: {levels}")
                if must_wait(unit, memory):
                    held_by_case += [unit] if left.held_by_case else []
                    history.stuck = _Stuck(before.used_bytes + allowed_drift(memory), memory, time.monotonic())
                    if left.certain:
                        leaks.append(f"{size(left.size)} on {unit_name} did not come back in {timeout:g} s: {levels}")
                    else:
                        undecided.append(f"a leak on {unit_name} cannot be told from other processes' memory: {levels}")
                elif left.size < -allowed_drift(memory) and unlisted_bytes(memory) > (
                    history.idle or 0
                ) + allowed_drift(memory):
                    undecided.append(f"memory freed on {unit_name} during the case could hide a leak: {levels}")
                history.level = unlisted_bytes(memory)
            history.before = None
        result = self._result(units, readings, leaks, undecided)
        return replace(result, held_by_case=tuple(held_by_case), taken_by_others=". ".join(others) or None)

    def memory_is_unchanged(self, units: Sequence[Unit]) -> bool:
        """Whether each unit is known to have no more memory in use than `before` found."""
        befores = [self._history[unit.key].before for unit in units]
        return all(
            before and now and now.used_bytes <= before.used_bytes + allowed_drift(now)
            for before, now in zip(befores, self._read(units), strict=True)
        )

    def read(self, units: Sequence[Unit]) -> list[Memory | None]:
        """Read each unit's memory now. A unit that could be read earlier is tried up to `READ_TRIES` times."""
        return self._wait(units, lambda unit, memory: False, SETTLE_SECONDS)

    def stuck(self, unit: Unit, fresh: bool = False) -> bool:
        """Whether a wait for this unit timed out, and its memory is still in use. `fresh` forces a new reading."""
        history = self._history[unit.key]
        if (stuck := history.stuck) and (fresh or time.monotonic() - stuck.checked > RECHECK_SECONDS):
            self._read([unit])
            stuck.checked = time.monotonic()
        return history.stuck is not None

    def _wait(
        self,
        units: Sequence[Unit],
        must_wait: Callable[[Unit, Memory], bool],
        timeout: float,
        give_up: Callable[[], bool] = lambda: False,
    ) -> list[Memory | None]:
        """Read the units until `must_wait` is false for all of them, or the time is up. Returns the last readings.

        If a reading fails, the one before it is kept, so a full unit does not pass because its tool failed.
        """
        deadline = time.monotonic() + timeout
        readings: list[Memory | None] = [None] * len(units)
        pause, tries = FIRST_POLL_SECONDS, 0
        while True:
            readings = [new or old for new, old in zip(self._read(units), readings, strict=True)]
            tries += 1
            unfinished = any(
                must_wait(unit, memory) if memory else (tries < READ_TRIES and self._history[unit.key].idle is not None)
                for unit, memory in zip(units, readings, strict=True)
            )
            remaining = deadline - time.monotonic()
            if not unfinished or remaining <= 0 or give_up():
                return readings
            time.sleep(min(pause, remaining))
            pause = min(pause * 2, LAST_POLL_SECONDS)

    def _read(self, units: Sequence[Unit]) -> list[Memory | None]:
        try:
            pairs = list(zip(units, self._device.memory(self._host, units), strict=True))
        except Exception:  # A vendor's package may raise anything. The result then says that the memory is unknown.
            return [None] * len(units)
        for unit, memory in pairs:
            history = self._history[unit.key]
            if memory:
                history.idle = (
                    unlisted_bytes(memory) if history.idle is None else min(history.idle, unlisted_bytes(memory))
                )
                if history.stuck and memory.used_bytes <= history.stuck.limit:
                    history.stuck = None
                elif history.stuck and memory.used_bytes < history.stuck.lowest.used_bytes:
                    history.stuck.lowest = memory
        return [memory for _, memory in pairs]

    def _result(
        self, units: Sequence[Unit], readings: Sequence[Memory | None], problems: list[str], undecided: list[str]
    ) -> GateResult:
        unread = [self._unit_name(unit) for unit, memory in zip(units, readings, strict=True) if memory is None]
        if unread:
            undecided = [f"the memory of {', '.join(unread)} could not be read", *undecided]
        return GateResult(". ".join(problems) or None, ". ".join(undecided) or None, tuple(readings))

    def _unit_name(self, unit: Unit) -> str:
        return f"{self._device.name}:{unit.id}"


def _thresholds(memory: Memory, settings: MemoryGate) -> list[int]:
    """The limit on used bytes from each threshold that the case's `memory` settings have."""
    by_ratio = None if settings.threshold_ratio is None else int(settings.threshold_ratio * memory.total_bytes)
    return [limit for limit in (by_ratio, settings.threshold_bytes) if limit is not None]


def _need(memory: Memory, share: float, settings: MemoryGate) -> str:
    need = f"{size(math.ceil(share * memory.total_bytes))} free"
    thresholds = _thresholds(memory, settings)
    return f"{need} and at most {size(min(thresholds))} used" if thresholds else need


def shm_problem(needed_bytes: int) -> str | None:
    """An explanation if `/dev/shm` has less than `needed_bytes` free, and otherwise None."""
    if not needed_bytes:
        return None
    try:
        space = shutil.disk_usage(SHM)
    except OSError as error:
        return f"{SHM} cannot be read: {error.strerror}"
    # A tmpfs with no size limit reports a total of 0.
    if not space.total or space.free >= needed_bytes:
        return None
    return (
        f"{SHM} has {size(space.free)} free of {size(space.total)}, and the case needs {size(needed_bytes)}; "
        "in a container, raise --shm-size"
    )
