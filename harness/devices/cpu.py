"""The `cpu` device. Tests share the host's processor, so they do not lock it or wait for its memory to be free."""

from __future__ import annotations

import contextlib
import platform
import re
from collections.abc import Sequence
from pathlib import Path

import psutil

from harness.devices.protocol import Defaults, Host, Inventory, Memory, Unit


class Cpu:
    name = "cpu"
    platform = "cpu"
    exclusive = False  # Several tests may use the processor at once.
    # The results record the environment variables that start with one of these, since they configure the runtime.
    tuning_env = ("OMP_", "KMP_", "MKL_", "ONEDNN_", "DNNL_")
    defaults = Defaults(
        model="HuggingFaceTB/SmolLM2-135M-Instruct",
        # By default OpenMP threads busy-wait, which is ten times slower when another process needs one of their cores.
        env={"VLLM_ENABLE_V1_MULTIPROCESSING": "0", "OMP_WAIT_POLICY": "PASSIVE"},
    )

    def probe(self, host: Host) -> Inventory:
        return Inventory(
            "present", units=(Unit("0", "cpu:0", _processor_name(), total_bytes=psutil.virtual_memory().total),)
        )

    def memory(self, host: Host, units: Sequence[Unit]) -> list[Memory | None]:
        ram = psutil.virtual_memory()
        return [Memory(ram.total, ram.total - ram.available) for _ in units]

    def visibility(self, host: Host, units: Sequence[Unit]) -> dict[str, str]:
        """No environment variable is needed to give an engine the processor."""
        return {}


def _processor_name() -> str:
    with contextlib.suppress(OSError):
        if match := re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return match[1].strip()
    return platform.machine()
