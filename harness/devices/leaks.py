"""Works out how much memory a case left on a unit, from the readings before and after the case.

A *case* is one test, and a *unit* is one card or chip that a case can have to itself. Other programs may use the
unit at the same time. Where the vendor's tool lists the processes that hold memory (the *holders*), other programs'
share is subtracted. In every function here, `case_pids` are the ids of the processes that the case started.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from harness.devices.amounts import MIB, process_name
from harness.devices.protocol import Holder, Memory


def allowed_drift(memory: Memory) -> int:
    """The bytes by which an idle unit's use may vary by itself. A change this small is not a leak."""
    return min(memory.total_bytes // 100, 256 * MIB)


def unlisted_bytes(memory: Memory) -> int:
    """The used bytes that no listed holder accounts for: what the driver uses, and what dead processes left."""
    return max(memory.used_bytes - _held(memory.holders or ()), 0)


@dataclass(frozen=True)
class LeftOver:
    """The memory that a case may have left on a unit."""

    size: int
    """In bytes. It is negative if less memory is in use than before the case."""
    certain: bool
    """False if the memory could belong to a listed process that may not be the case's."""
    held_by_case: bool = False
    """Whether the vendor's tool lists one of the case's processes as holding the memory."""


def left_over(before: Memory, after: Memory, case_pids: Collection[int]) -> LeftOver:
    """The growth between two readings, less what is certainly held by processes that the case did not start.

    A process is someone else's if it held memory before the case, or if it is visibly running and is not in
    `case_pids`. Being absent from `case_pids` is not enough, because in a container, drivers report the case's
    processes under the ids that they have on the host.
    """
    earlier = {holder.pid for holder in before.holders or ()}
    holders = after.holders or ()
    others = [h for h in holders if h.pid in earlier or (h.pid not in case_pids and process_name(h.pid) is not None)]
    held_by_case = _held(holder for holder in holders if holder.pid in case_pids and holder not in others)
    if after.holders is None:
        grown = after.used_bytes - before.used_bytes
    else:
        grown = max(after.used_bytes - _held(others), 0) - unlisted_bytes(before)
    if held_by_case > allowed_drift(after):
        return LeftOver(max(held_by_case, grown), certain=True, held_by_case=True)
    if before.holders is None and others and grown < -allowed_drift(after):
        # The first reading listed no processes, so some of these must have held memory then, and we cannot subtract it.
        return LeftOver(after.used_bytes - before.used_bytes, certain=False)
    unseen = [holder for holder in _of_other_containers(after, case_pids) if holder not in others]
    remainder = grown - _held(unseen)
    certain = all(holder.used_bytes is not None for holder in (*others, *unseen)) and remainder > allowed_drift(after)
    return LeftOver(remainder if certain else grown, certain)


def taken_by_others(before: Memory, after: Memory, case_pids: Collection[int]) -> int:
    """The bytes that listed processes other than the case's have taken between the two readings."""
    if before.holders is None:
        return 0
    alive = [
        holder for holder in after.holders or () if holder.pid not in case_pids and process_name(holder.pid) is not None
    ]
    return _held([*alive, *_of_other_containers(after, case_pids)]) - _held(before.holders)


def _of_other_containers(memory: Memory, case_pids: Collection[int]) -> list[Holder]:
    """The listed processes that are not visible in this process's PID namespace.

    If one of the case's processes is still running, it could be any of these under its host id, so none is returned.
    """
    if any(process_name(pid) is not None for pid in case_pids):
        return []
    return [
        holder for holder in memory.holders or () if holder.pid not in case_pids and process_name(holder.pid) is None
    ]


def _held(holders: Iterable[Holder]) -> int:
    return sum(holder.used_bytes or 0 for holder in holders)
