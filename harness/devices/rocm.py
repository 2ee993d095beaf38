"""AMD GPUs, through amdsmi."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from harness.devices.hardware import HardwareIds
from harness.devices.protocol import Host, Unit
from harness.devices.survey import Row, Survey, run_probe, without_variables
from harness.devices.torch_backed import TorchBacked
from harness.devices.visibility import visible_rows

ROCR = ("ROCR_VISIBLE_DEVICES",)


class Rocm(TorchBacked):
    name = "rocm"
    platform = "rocm"
    # The environment variables that choose which GPUs a process sees.
    variables = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
    # This is removed from an engine's environment. vLLM 0.11.0 rewrites CUDA_VISIBLE_DEVICES for each data-parallel
    # rank. HIP would prefer HIP_VISIBLE_DEVICES, and vLLM refuses to start if the two differ.
    withheld = ("HIP_VISIBLE_DEVICES",)
    # These ids show that the machine has a card, even if its driver does not work.
    hardware_ids = HardwareIds(pci_vendors=("1002",), pci_classes=("0380", "1200"))
    needs_torch_extension = False  # torch supports this device without a vendor's package.
    # The results record the environment variables that start with one of these, since they configure the runtime.
    tuning_env = ("HIP_", "HSA_", "ROCR_", "AMD_", "GPU_MAX_", "RCCL_", "NCCL_", "HIPBLASLT_", "MIOPEN_", "AITER_")

    def survey(self, host: Host, wanted: Sequence[Unit]) -> Survey:
        """List every GPU with its memory, by calling amdsmi in a subprocess."""
        return run_probe(without_variables(host, ROCR), "amdsmi")

    def visible(self, rows: Sequence[Row], env: Mapping[str, str]) -> list[Row]:
        """Apply `ROCR_VISIBLE_DEVICES` first, because HIP's ids count only the GPUs that this variable allows.

        The engine inherits the user's `ROCR_VISIBLE_DEVICES` unchanged, so the same ids hold there.
        """
        if ROCR[0] in env:
            rows = [
                row.model_copy(update={"id": str(index), "uuid": row.uuid or row.id})
                for index, row in enumerate(visible_rows(rows, env, ROCR))
            ]
        return super().visible(rows, env)
