"""Vastai chips (dies), through `vaststreamx`. Without that library torch can count them, but not read their memory."""

from __future__ import annotations

from collections.abc import Sequence

from harness.devices.hardware import HardwareIds
from harness.devices.protocol import SPAWN, Defaults, Host, Unit
from harness.devices.survey import Broken, Survey, Unreadable, run_probe
from harness.devices.torch_backed import TorchBacked


class Vacc(TorchBacked):
    name = "vacc"
    platform = "vacc"
    # These environment variables choose dies. The runtime obeys the first, and vLLM's platform class reads the second.
    variables = ("VACC_VISIBLE_DEVICES", "VACC_VISIBLE_MODULES")
    # These ids show that the machine has a card, even if its driver does not work.
    hardware_ids = HardwareIds(pci_vendors=("1ec6", "1edb"))
    # The results record the environment variables that start with one of these, since they configure the runtime.
    tuning_env = ("VACC_", "VCCL_", "LLM_MAX_PREFILL_SEQ_LEN", "FUSE_ALL_DECODER_LAYERS")
    # The two limits are from tools/vllm/usage_limits.md in Vastai/VastModelZOO.
    # `SPAWN` makes vLLM spawn its processes. The platform class says that a fork may hang at exit, and switches to
    # spawning by itself only for several workers.
    # `eager` passes `enforce_eager`, unless a test asks for a graph or compile mode.
    defaults = Defaults(engine={"max_num_seqs": 4}, max_model_len=32768, env=SPAWN, eager=True)

    def survey(self, host: Host, wanted: Sequence[Unit]) -> Survey:
        """List the dies in `wanted` with their memory, or all dies if `wanted` is empty."""
        try:
            return run_probe(host, "vaststreamx", [unit.id for unit in wanted])
        except Broken as error:  # vLLM does not need this library, and `Unreadable` makes the base class ask torch.
            raise Unreadable(str(error)) from None
