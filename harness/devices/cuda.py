"""NVIDIA GPUs and their MIG slices, through NVML."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from harness.devices.hardware import HardwareIds
from harness.devices.protocol import Host, Inventory, Unit
from harness.devices.survey import Absent, Survey, Unreadable, run_probe
from harness.devices.torch_backed import TorchBacked


class Cuda(TorchBacked):
    name = "cuda"
    platform = "cuda"
    # The environment variables that choose which GPUs a process sees.
    variables = ("CUDA_VISIBLE_DEVICES",)
    # These ids show that the machine has a card, even if its driver does not work.
    hardware_ids = HardwareIds(pci_vendors=("10de",), pci_classes=("0300", "0302"), nodes="nvidia[0-9]*")
    needs_torch_extension = False  # torch supports this device without a vendor's package.
    # The results record the environment variables that start with one of these, since they configure the runtime.
    tuning_env = ("CUDA_", "NCCL_", "CUBLAS", "CUDNN_", "NVIDIA_TF32_OVERRIDE", "FLASHINFER_")

    def survey(self, host: Host, wanted: Sequence[Unit]) -> Survey:
        """List every GPU or MIG slice with its memory, by calling NVML in a subprocess."""
        # `pynvml` is a dependency of the harness, so use the harness's Python, and not the one that runs vLLM.
        return run_probe(Host(sys.executable, host.env), "nvml")

    def visibility(self, host: Host, units: Sequence[Unit]) -> dict[str, str | None]:
        # The GPUs' ids come from NVML, which numbers GPUs in PCI order. CUDA uses that order only with this variable.
        return super().visibility(host, units) | {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}

    def _inventory_by_torch(self, host: Host, tool_error: Absent | Unreadable) -> Inventory:
        """Do not ask torch. NVML is part of the driver, so torch cannot find a GPU that NVML does not."""
        raise tool_error
