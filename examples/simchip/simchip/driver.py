"""The simulated driver. It records which process holds how much memory on each of two units, which stand for two cards.

An allocation is a file that its process keeps locked. The operating system drops the lock when that process ends for
any reason, so the memory is freed as on a real device. An exported allocation has no owner, and stays until its unit is
reset. That is how a leak is simulated.

This module needs only the standard library.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

UNITS = ("0", "1")
NAME = "Simchip (simulated)"
TOTAL_BYTES = 2 * 2**30
VISIBLE = "SIMCHIP_VISIBLE_DEVICES"
STATE = "SIMCHIP_STATE"
"""This variable sets the folder for the allocations. Each folder acts as a separate machine with its own units."""
_EXPORTED = "exported"


class OutOfMemoryError(RuntimeError):
    pass


@dataclass(frozen=True)
class Allocation:
    pid: int | None
    """The process that holds the memory, or None if the allocation was exported."""
    purpose: str
    size: int


def visible_units() -> list[str]:
    listed = os.environ.get(VISIBLE, ",".join(UNITS)).split(",")
    return [unit for unit in listed if unit in UNITS]


def allocate(unit: str, size: int, purpose: str, exported: bool = False) -> int:
    """Take `size` bytes until this process ends or, if `exported`, until the unit is reset. Returns their handle."""
    with _ledger(unit) as folder:
        left = TOTAL_BYTES - sum(allocation.size for allocation in _read(folder))
        if size > left:
            raise OutOfMemoryError(f"simchip:{unit} is out of memory: {size} bytes for {purpose}, and {left} are free")
        owner = _EXPORTED if exported else os.getpid()
        # The open descriptor is what holds the memory.
        descriptor, _ = tempfile.mkstemp(dir=folder, prefix=f"{owner}.{purpose}.{size}.")
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        return descriptor


def free(handle: int) -> None:
    """Give back an allocation that was not exported."""
    # Closing alone would leave the lock with any fork of this process.
    fcntl.flock(handle, fcntl.LOCK_UN)
    os.close(handle)


def allocations(unit: str) -> list[Allocation]:
    with _ledger(unit) as folder:
        return list(_read(folder))


def used_bytes(unit: str) -> int:
    return sum(allocation.size for allocation in allocations(unit))


def reset(unit: str) -> None:
    """Free the unit's exported allocations."""
    with _ledger(unit) as folder:
        for path in folder.glob(f"{_EXPORTED}.*"):
            path.unlink()


@contextlib.contextmanager
def _ledger(unit: str) -> Iterator[Path]:
    """Lock the folder that has the unit's allocations, so that only one process reads or changes it at a time."""
    folder = Path(os.environ.get(STATE) or f"/tmp/simchip-{os.getuid()}", unit)
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield folder
    finally:
        os.close(descriptor)


def _read(folder: Path) -> Iterator[Allocation]:
    for path in sorted(folder.iterdir()):
        owner, purpose, size, _ = path.name.split(".")
        if owner == _EXPORTED:
            yield Allocation(None, purpose, int(size))
        elif _is_held(path):
            yield Allocation(int(owner), purpose, int(size))
        else:
            path.unlink()


def _is_held(path: Path) -> bool:
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
