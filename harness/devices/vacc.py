"""Vastai dies, through `vaststreamx`. Without that library torch can count them, but cannot read their memory."""

from __future__ import annotations

from collections.abc import Sequence

from harness.devices.hardware import HardwareIds
from harness.devices.protocol import Defaults, Host, Unit
from harness.devices.survey import Broken, Survey, Unreadable, run_probe
from harness.devices.torch_backed import TorchBacked


class Vacc(TorchBacked):
    name = "vacc"
    platform = "vacc"
    # The runtime obeys the first, and vLLM's platform class reads the second.
    variables = ("VACC_VISIBLE_DEVICES", "VACC_VISIBLE_MODULES")
    hardware_ids = HardwareIds(("1ec6", "1edb"))
    tuning_env = ("VACC_", "VCCL_", "LLM_MAX_PREFILL_SEQ_LEN", "FUSE_ALL_DECODER_LAYERS")
    defaults = Defaults(engine={"max_num_seqs": 4}, eager=True)

    def survey(self, host: Host, wanted: Sequence[Unit]) -> Survey:
        try:
            return run_probe(host, "vaststreamx", [unit.id for unit in wanted])
        except Broken as error:  # vLLM does not need this library, so fall back to torch.
            raise Unreadable(str(error)) from None
