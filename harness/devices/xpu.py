"""Intel GPUs, through torch. We do not use `xpu-smi`, because it numbers cards while the runtime numbers tiles."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from harness.devices.hardware import HardwareIds
from harness.devices.protocol import Host, Unit
from harness.devices.survey import Absent, Survey
from harness.devices.torch_backed import TorchBacked


class Xpu(TorchBacked):
    name = "xpu"
    platform = "xpu"
    variables = ("ZE_AFFINITY_MASK",)
    hardware_ids = HardwareIds(("8086",), ("0380",))
    needs_torch_extension = False
    tuning_env = ("ZE_", "SYCL_", "UR_", "ONEAPI_DEVICE_SELECTOR", "CCL_", "IGC_", "ONEDNN_")

    def survey(self, host: Host, wanted: Sequence[Unit]) -> Survey:
        raise Absent  # There is no vendor tool to ask, so `TorchBacked` asks torch.

    def listed(self, env: Mapping[str, str]) -> list[str] | None:
        """`ZE_AFFINITY_MASK` selects units but does not reorder them. Its entries are numbers, or `card.tile`."""
        mask = set(super().listed(env) or ()) - {""}
        return sorted(mask, key=lambda entry: [int(number) for number in re.findall(r"\d+", entry)]) or None
