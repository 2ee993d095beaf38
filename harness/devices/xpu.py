"""Intel GPUs, through torch. `xpu-smi` numbers cards where the runtime numbers tiles, so it is not asked."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from harness.devices.hardware import Signs
from harness.devices.protocol import Host, Unit
from harness.devices.survey import Absent, Survey
from harness.devices.torch_backed import TorchBacked


class Xpu(TorchBacked):
    name = "xpu"
    platform = "xpu"
    variables = ("ZE_AFFINITY_MASK",)
    signs = Signs(("8086",), ("0380",))
    extension = False
    tuning_env = ("ZE_", "SYCL_", "UR_", "ONEAPI_DEVICE_SELECTOR", "CCL_", "IGC_", "ONEDNN_")

    def survey(self, host: Host, wanted: Sequence[Unit]) -> Survey:
        raise Absent

    def listed(self, env: Mapping[str, str]) -> list[str] | None:
        """A mask filters but does not reorder. Entries are numbers, or `card.tile`."""
        mask = set(super().listed(env) or ()) - {""}
        return sorted(mask, key=lambda entry: [int(number) for number in re.findall(r"\d+", entry)]) or None
