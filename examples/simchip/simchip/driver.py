"""The simulated driver: two units, and who holds how much of their memory. It needs only the standard library.

An allocation is a file that its process keeps locked. The kernel drops the lock however that process ends, so the
memory comes back as it does on a device. An exported allocation has no owner, and stays until its unit is reset.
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
"""Moves the folder of allocations, which makes another machine's worth of units."""
_EXPORTED = "exported"


class OutOfMemoryError(RuntimeError):
    pass


@dataclass(frozen=True)
class Allocation:
    pid: int | None
    """None if it was exported."""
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
    """Free what was exported."""
    with _ledger(unit) as folder:
        for path in folder.glob(f"{_EXPORTED}.*"):
            path.unlink()


@contextlib.contextmanager
def _ledger(unit: str) -> Iterator[Path]:
    """A unit's folder, for one process at a time."""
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
