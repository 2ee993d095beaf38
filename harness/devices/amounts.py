"""Formats amounts of memory, and the processes that hold it, for messages."""

from __future__ import annotations

import contextlib

import psutil

from harness.devices.protocol import Holder, Memory

MIB = 2**20


def size(count: int) -> str:
    """A number of bytes as text, such as `8.5 GiB`."""
    for name, unit in (("GiB", 2**30), ("MiB", MIB), ("KiB", 2**10)):
        if count >= unit:
            return f"{count / unit:.1f} {name}"
    return f"{count} B"


def usage(memory: Memory) -> str:
    """A card's memory use as text, such as `9.0 GiB of 80.0 GiB used, held by pid 4242 (python3, 8.5 GiB)`."""
    text = f"{size(memory.used_bytes)} of {size(memory.total_bytes)} used"
    if not memory.holders:
        return text
    largest_first = sorted(memory.holders, key=lambda holder: -(holder.used_bytes or 0))
    return f"{text}, held by {', '.join(map(_describe_process, largest_first))}"


def process_name(pid: int) -> str | None:
    """The name of the process, or None if it has ended or is in another PID namespace."""
    with contextlib.suppress(psutil.Error, ValueError, OverflowError):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return process.name()
    return None


def _describe_process(holder: Holder) -> str:
    name = holder.name or process_name(holder.pid) or "gone or in another PID namespace"
    amount = "amount unknown" if holder.used_bytes is None else size(holder.used_bytes)
    return f"pid {holder.pid} ({name}, {amount})"
