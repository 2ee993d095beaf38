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
    # The environment variables that choose which GPUs a process sees.
    variables = ("ZE_AFFINITY_MASK",)
    # These ids show that the machine has a card, even if its driver does not work.
    hardware_ids = HardwareIds(pci_vendors=("8086",), pci_classes=("0380",))
    needs_torch_extension = False  # torch supports this device without a vendor's package.
    # The results record the environment variables that start with one of these, since they configure the runtime.
    tuning_env = ("ZE_", "SYCL_", "UR_", "ONEAPI_DEVICE_SELECTOR", "CCL_", "IGC_", "ONEDNN_")

    def survey(self, host: Host, wanted: Sequence[Unit]) -> Survey:
        raise Absent  # There is no vendor tool to ask, so `TorchBacked` asks torch.

    def visible_ids(self, env: Mapping[str, str]) -> list[str] | None:
        """The entries of `ZE_AFFINITY_MASK`, each a number or `card.tile`, in the order in which torch sees them.

        The variable selects GPUs but does not reorder them, so that order is ascending.
        """
        mask = set(super().visible_ids(env) or ()) - {""}
        return sorted(mask, key=lambda entry: [int(number) for number in re.findall(r"\d+", entry)]) or None
