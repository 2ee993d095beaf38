"""`python -m simchip.smi` is simchip's `nvidia-smi`. It prints each unit's memory and the processes that hold it."""

from __future__ import annotations

import json
from collections import Counter

from simchip import driver


def describe(unit: str) -> dict[str, object]:
    held: Counter[int | None] = Counter()
    for allocation in driver.allocations(unit):
        held[allocation.pid] += allocation.size
    return {
        "id": unit,
        "name": driver.NAME,
        "simulated": True,
        "total_bytes": driver.TOTAL_BYTES,
        "used_bytes": held.total(),
        "holders": [{"pid": pid, "used_bytes": size} for pid, size in held.items() if pid is not None],
    }


if __name__ == "__main__":
    print(json.dumps([describe(unit) for unit in driver.UNITS], indent=2))
