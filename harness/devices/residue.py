"""Whose memory it is: compares a unit's reading after a case with the one before it."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from harness.devices.amounts import MIB, running
from harness.devices.protocol import Holder, Memory


def noise(memory: Memory) -> int:
    """By how many bytes an idle unit's use may drift."""
    return min(memory.total_bytes // 100, 256 * MIB)


def unheld(memory: Memory) -> int:
    """The used bytes that no listed holder accounts for: the driver's own, and what dead processes left."""
    return max(memory.used_bytes - _held(memory.holders or ()), 0)


@dataclass(frozen=True)
class Residue:
    """What a case may have left on a unit."""

    count: int
    """Bytes. Negative if the level fell."""
    certain: bool
    """False if the bytes may be those of a listed process that is not known to be the case's."""
    named: bool = False
    """The vendor lists a process of the case as their holder."""


def residue(before: Memory, after: Memory, ours: Collection[int]) -> Residue:
    """The growth between two readings, less what is known to be held by processes that the case did not start.

    A holder is known not to be the case's if it was there before, or if it is alive here and not in `ours`. Its absence
    from `ours` alone proves nothing: in a container, drivers report our own processes under the host's ids.
    """
    earlier = {holder.pid for holder in before.holders or ()}
    holders = after.holders or ()
    others = [h for h in holders if h.pid in earlier or (h.pid not in ours and running(h.pid) is not None)]
    own = _held(holder for holder in holders if holder.pid in ours and holder not in others)
    if after.holders is None:
        grown = after.used_bytes - before.used_bytes
    else:
        grown = max(after.used_bytes - _held(others), 0) - unheld(before)
    if own > noise(after):
        return Residue(max(own, grown), certain=True, named=True)
    if before.holders is None and others and grown < -noise(after):
        # Some of the others were there already, unlisted.
        return Residue(after.used_bytes - before.used_bytes, certain=False)
    unseen = [holder for holder in _of_other_containers(after, ours) if holder not in others]
    beyond_them = grown - _held(unseen)
    certain = all(holder.used_bytes is not None for holder in (*others, *unseen)) and beyond_them > noise(after)
    return Residue(beyond_them if certain else grown, certain)


def taken_by_others(before: Memory, after: Memory, ours: Collection[int]) -> int:
    """By how many bytes the listed processes that are not the case's have grown."""
    if before.holders is None:
        return 0
    alive = [holder for holder in after.holders or () if holder.pid not in ours and running(holder.pid) is not None]
    return _held([*alive, *_of_other_containers(after, ours)]) - _held(before.holders)


def _of_other_containers(memory: Memory, ours: Collection[int]) -> list[Holder]:
    """The holders that cannot be seen from here. While a process of the case lives, any of them may be that one."""
    if any(running(pid) is not None for pid in ours):
        return []
    return [holder for holder in memory.holders or () if holder.pid not in ours and running(holder.pid) is None]


def _held(holders: Iterable[Holder]) -> int:
    return sum(holder.used_bytes or 0 for holder in holders)
