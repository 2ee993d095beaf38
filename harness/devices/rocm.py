"""AMD GPUs, through amdsmi."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from harness.devices.hardware import Signs
from harness.devices.protocol import Host, Unit
from harness.devices.survey import Row, Survey, ask, without
from harness.devices.torch_backed import TorchBacked
from harness.devices.visibility import narrow

ROCR = ("ROCR_VISIBLE_DEVICES",)


class Rocm(TorchBacked):
    name = "rocm"
    platform = "rocm"
    variables = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
    # vLLM 0.11.0 rewrites CUDA_ for each rank. HIP puts its own variable first, and vLLM refuses two that differ.
    withheld = ("HIP_VISIBLE_DEVICES",)
    signs = Signs(("1002",), ("0380", "1200"))
    extension = False
    tuning_env = ("HIP_", "HSA_", "ROCR_", "AMD_", "GPU_MAX_", "RCCL_", "NCCL_", "HIPBLASLT_", "MIOPEN_", "AITER_")

    def survey(self, host: Host, wanted: Sequence[Unit]) -> Survey:
        return ask(without(host, ROCR), "amdsmi")

    def visible(self, rows: Sequence[Row], env: Mapping[str, str]) -> list[Row]:
        """ROCr filters first and HIP counts what is left. The engine keeps the user's ROCr filter."""
        if ROCR[0] in env:
            rows = [
                row.model_copy(update={"id": str(index), "uuid": row.uuid or row.id})
                for index, row in enumerate(narrow(rows, env, ROCR))
            ]
        return super().visible(rows, env)
