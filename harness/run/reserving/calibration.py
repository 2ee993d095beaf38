"""Times a CPU task that never changes, so that a slow machine is not mistaken for a slow engine.

The task runs in pytest's process and uses only the standard library, so no change in the engine's software affects it.
Its time is stored in the results and compared with earlier runs. Changing the task makes that comparison invalid.
"""

from __future__ import annotations

import hashlib
import os
import time
from concurrent.futures import ThreadPoolExecutor

BYTES = 8 * 2**20
"""The size of the data that each thread hashes, `PASSES` times."""
PASSES = 6
MOST_THREADS = 8


def seconds() -> float:
    """Run the task and return its time. It uses several cores, since one busy core delays all an engine's threads."""
    data = b"\1" * BYTES
    threads = min(len(os.sched_getaffinity(0)), MOST_THREADS)

    def job(_: int) -> None:
        for _ in range(PASSES):
            hashlib.blake2b(data)  # BLAKE2 releases the GIL, and has the same implementation in every Python.

    start = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(job, range(threads)))
    return time.perf_counter() - start
