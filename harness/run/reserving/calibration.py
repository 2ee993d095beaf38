"""A fixed job, whose time tells a slow machine from a slow engine.

It runs in pytest's process and needs only the standard library, so nothing that slows the engine's software slows it.
Its time is stored with results and compared between nights: any change to it spoils one night's comparison.
"""

from __future__ import annotations

import hashlib
import os
import time
from concurrent.futures import ThreadPoolExecutor

BYTES = 8 * 2**20
PASSES = 6
MOST_THREADS = 8


def seconds() -> float:
    """On several cores at once, since one busy core holds up all of an engine's threads."""
    data = b"\1" * BYTES
    threads = min(len(os.sched_getaffinity(0)), MOST_THREADS)

    def job(_: int) -> None:
        for _ in range(PASSES):
            hashlib.blake2b(data)  # It lets go of the interpreter's lock, and is the same code in every Python.

    start = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(job, range(threads)))
    return time.perf_counter() - start
