"""What an `Engine` in a script has in place of pytest's process.

In a test run, `Engine` reports its calls to pytest's process, its parent, and asks that process for measurements. A
script that reproduces a failed test runs without pytest, so it uses one of these classes.
"""

from __future__ import annotations

from typing import Any

from harness.child.drivers.protocol import Driver
from harness.child.protocol.transcript import Action


class ScriptParent:
    """Records nothing and measures nothing."""

    def record(self, action: Action) -> None:
        pass

    def begin_step(self, name: str) -> None:
        pass

    def memory_in_use(self) -> int | None:
        return None

    def reserve_host(self, exclusive: bool) -> None:
        pass

    def calibrate(self) -> float:
        """In a test run, the seconds that a standard computation takes. A script does not compare speeds."""
        return 1


class MemoryReadingParent(ScriptParent):
    """Reads the device's memory through vLLM's workers, because a script has no code for tools such as nvidia-smi."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver

    def memory_in_use(self) -> int | None:
        return sum(self._driver.call_workers(used_memory))


def used_memory(worker: Any) -> int:
    from vllm.platforms import current_platform

    free, total = current_platform.mem_get_info()
    return int(total - free)
