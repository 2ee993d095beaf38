"""The memory gate: a case starts only when its units have room, and answers for what it leaves on them."""

from __future__ import annotations

import math
import shutil
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from harness.devices.amounts import size, usage
from harness.devices.protocol import Device, Host, Inventory, Memory, Unit
from harness.devices.residue import noise, residue, taken_by_others, unheld
from harness.matrix.schema.settings import MemoryGate

SHM = "/dev/shm"
FIRST_POLL_SECONDS = 0.05
LAST_POLL_SECONDS = 1.0
# How long a unit that has room, but is above its known level, gets to drain. Draining during a case would hide a leak.
SETTLE_SECONDS = 10.0
# How often `stuck` looks whether a unit has cleared.
RECHECK_SECONDS = 10.0
# How many failed readings in a row it takes to give up on a unit that could be read earlier.
READ_TRIES = 3


@dataclass(frozen=True)
class Verdict:
    problem: str | None
    """Before a case, why it is blocked. After it, the leak."""
    not_applied: str | None
    """Why the gate could not decide for some unit."""
    memory: tuple[Memory | None, ...]
    """The last reading of each unit."""
    held_by_case: tuple[Unit, ...] = ()
    """The units on which the vendor names a process of the case as the holder of its leak."""
    crowded: str | None = None
    """What other processes took during the case."""


@dataclass
class _Stuck:
    """A unit did not come down to `limit` bytes in a whole timeout."""

    limit: int
    lowest: Memory
    checked: float


@dataclass
class _History:
    idle: int | None = None
    """The fewest unheld bytes ever read."""
    level: int | None = None
    """The unheld bytes at the start of the run, and then around the last case."""
    before: Memory | None = None
    stuck: _Stuck | None = None


class Gate:
    """Call `before` and `after` under one lease.

    A case is compared with the reading just before it, the only one that is known to be free of other runs' engines
    and to include earlier leaks. The level at the start of the run tells whether that reading has settled.
    """

    def __init__(self, device: Device, host: Host, inventory: Inventory) -> None:
        self._device = device
        self._host = host
        self._history = {unit.key: _History() for unit in inventory.units}
        for unit, memory in zip(inventory.units, self._read(inventory.units), strict=True):
            self._history[unit.key].level = unheld(memory) if memory else None

    def before(self, units: Sequence[Unit], share: float, settings: MemoryGate, timeout: float) -> Verdict:
        """Wait until each unit has `share` of its total free, and is within the thresholds of `settings`."""
        settled_by = time.monotonic() + SETTLE_SECONDS

        def limit(memory: Memory) -> int:
            return min([memory.total_bytes - math.ceil(share * memory.total_bytes), *_thresholds(memory, settings)])

        def hopeless(unit: Unit) -> Memory | None:
            stuck = self._history[unit.key].stuck
            return stuck.lowest if stuck and stuck.lowest.used_bytes > limit(stuck.lowest) else None

        def pending(unit: Unit, memory: Memory) -> bool:
            level = self._history[unit.key].level
            risen = level is not None and unheld(memory) > level + noise(memory)
            return memory.used_bytes > limit(memory) or (risen and time.monotonic() < settled_by)

        readings = self._wait(units, pending, timeout, give_up=lambda: any(map(hopeless, units)))
        known_full = any(map(hopeless, units))
        waited = "an earlier case waited in vain" if known_full else f"waited {timeout:g} s"
        problems = []
        for unit, reading in zip(units, readings, strict=True):
            history = self._history[unit.key]
            history.before = reading
            memory = reading or hopeless(unit)
            if memory and memory.used_bytes > limit(memory):
                if hopeless(unit) or not known_full:
                    history.stuck = _Stuck(limit(memory), memory, time.monotonic())
                need = _need(memory, share, settings)
                problems.append(f"{self._label(unit)} is busy: {usage(memory)}; the case needs {need} ({waited})")
            elif memory:
                history.level = unheld(memory)
        return self._verdict(units, readings, problems, [])

    def after(self, units: Sequence[Unit], settings: MemoryGate, timeout: float, ours: Collection[int]) -> Verdict:
        """Wait until the case's memory is back. `ours` are the processes that it is known to have started."""

        def pending(unit: Unit, memory: Memory) -> bool:
            before = self._history[unit.key].before
            if before is None or memory.used_bytes <= min(_thresholds(memory, settings), default=-1):
                return False
            return residue(before, memory, ours).count > noise(memory)

        readings = self._wait(units, pending, timeout)
        leaks, doubts, named, crowded = [], [], [], []
        for unit, memory in zip(units, readings, strict=True):
            history, label = self._history[unit.key], self._label(unit)
            before = history.before
            if memory and not before:
                doubts.append(f"the memory of {label} could not be read before the case")
            elif memory and before:
                left = residue(before, memory, ours)
                levels = f"{size(before.used_bytes)} used before the case, now {usage(memory)}"
                if (taken := taken_by_others(before, memory, ours)) > noise(memory):
                    crowded.append(f"other processes took {size(taken)} on {label} during the case: {levels}")
                if pending(unit, memory):
                    named += [unit] if left.named else []
                    history.stuck = _Stuck(before.used_bytes + noise(memory), memory, time.monotonic())
                    if left.certain:
                        leaks.append(f"{size(left.count)} on {label} did not come back in {timeout:g} s: {levels}")
                    else:
                        doubts.append(f"a leak on {label} cannot be told from other processes' memory: {levels}")
                elif left.count < -noise(memory) and unheld(memory) > (history.idle or 0) + noise(memory):
                    doubts.append(f"memory freed on {label} during the case could hide a leak: {levels}")
                history.level = unheld(memory)
            history.before = None
        verdict = self._verdict(units, readings, leaks, doubts)
        return replace(verdict, held_by_case=tuple(named), crowded=". ".join(crowded) or None)

    def read(self, units: Sequence[Unit]) -> list[Memory | None]:
        """Each unit's memory now. One that could be read earlier gets a few tries."""
        return self._wait(units, lambda unit, memory: False, SETTLE_SECONDS)

    def stuck(self, unit: Unit, fresh: bool = False) -> bool:
        """Whether a wait for this unit ran out, and its memory has not come back since."""
        history = self._history[unit.key]
        if (stuck := history.stuck) and (fresh or time.monotonic() - stuck.checked > RECHECK_SECONDS):
            self._read([unit])
            stuck.checked = time.monotonic()
        return history.stuck is not None

    def _wait(
        self,
        units: Sequence[Unit],
        pending: Callable[[Unit, Memory], bool],
        timeout: float,
        give_up: Callable[[], bool] = lambda: False,
    ) -> list[Memory | None]:
        """Poll until no unit is pending. A failed reading leaves the one before it standing: unknown is not free."""
        deadline = time.monotonic() + timeout
        readings: list[Memory | None] = [None] * len(units)
        pause, tries = FIRST_POLL_SECONDS, 0
        while True:
            readings = [new or old for new, old in zip(self._read(units), readings, strict=True)]
            tries += 1
            unfinished = any(
                pending(unit, memory) if memory else (tries < READ_TRIES and self._history[unit.key].idle is not None)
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
        except Exception:  # A third party's device that fails has unknown memory, which the verdict reports.
            return [None] * len(units)
        for unit, memory in pairs:
            history = self._history[unit.key]
            if memory:
                history.idle = unheld(memory) if history.idle is None else min(history.idle, unheld(memory))
                if history.stuck and memory.used_bytes <= history.stuck.limit:
                    history.stuck = None
                elif history.stuck and memory.used_bytes < history.stuck.lowest.used_bytes:
                    history.stuck.lowest = memory
        return [memory for _, memory in pairs]

    def _verdict(
        self, units: Sequence[Unit], readings: Sequence[Memory | None], problems: list[str], doubts: list[str]
    ) -> Verdict:
        unread = [self._label(unit) for unit, memory in zip(units, readings, strict=True) if memory is None]
        if unread:
            doubts = [f"the memory of {', '.join(unread)} could not be read", *doubts]
        return Verdict(". ".join(problems) or None, ". ".join(doubts) or None, tuple(readings))

    def _label(self, unit: Unit) -> str:
        return f"{self._device.name}:{unit.id}"


def _thresholds(memory: Memory, settings: MemoryGate) -> list[int]:
    """The most bytes that may be used, by each threshold that is set."""
    by_ratio = None if settings.threshold_ratio is None else int(settings.threshold_ratio * memory.total_bytes)
    return [limit for limit in (by_ratio, settings.threshold_bytes) if limit is not None]


def _need(memory: Memory, share: float, settings: MemoryGate) -> str:
    need = f"{size(math.ceil(share * memory.total_bytes))} free"
    thresholds = _thresholds(memory, settings)
    return f"{need} and at most {size(min(thresholds))} used" if thresholds else need


def shm_problem(needed_bytes: int) -> str | None:
    """Why shared memory is too small for a case, if it is."""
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
