"""NVIDIA GPUs and their MIG slices, through NVML."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from harness.devices.hardware import Signs
from harness.devices.protocol import Host, Inventory, Unit
from harness.devices.survey import Absent, Survey, Unreadable, ask
from harness.devices.torch_backed import TorchBacked


class Cuda(TorchBacked):
    name = "cuda"
    platform = "cuda"
    variables = ("CUDA_VISIBLE_DEVICES",)
    signs = Signs(("10de",), ("0300", "0302"), "nvidia[0-9]*")
    extension = False
    tuning_env = ("CUDA_", "NCCL_", "CUBLAS", "CUDNN_", "NVIDIA_TF32_OVERRIDE", "FLASHINFER_")

    def survey(self, host: Host, wanted: Sequence[Unit]) -> Survey:
        # `pynvml` is our own dependency, so our own interpreter runs it.
        return ask(Host(sys.executable, host.env), "nvml")

    def visibility(self, host: Host, units: Sequence[Unit]) -> dict[str, str | None]:
        # NVML counts in PCI order, and CUDA does so only when told.
        return super().visibility(host, units) | {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}

    def _inventory_by_torch(self, host: Host, first: Absent | Unreadable) -> Inventory:
        """NVML comes with the driver, so torch has nothing to add."""
        raise first
