"""Huawei Ascend chips, through `npu-smi`.

`npu-smi` addresses a chip by two numbers, but the runtime uses one, the chip's *logic id*.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from harness.devices.amounts import MIB
from harness.devices.hardware import HardwareIds
from harness.devices.protocol import SPAWN, Defaults, Holder, Host, Prerequisites, Unit
from harness.devices.survey import Absent, Row, Survey, run_tool, unreadable
from harness.devices.torch_backed import TorchBacked
from harness.devices.visibility import hidden_error

Chip = tuple[str, str]
"""A chip's address in `npu-smi`: the number of its NPU (card), and the chip's number on that NPU."""

_LOGIC_ID = re.compile(r"^\s*(\d+)\s+(\d+)\s+(\d+)\s", re.MULTILINE)
_CHIP = re.compile(
    r"^\| *(?P<npu>\d+) +(?P<name>[^|]*?) *\|.*\n"
    r"\| *(?P<chip>\d+)[^|]*\| *(?P<bus>[^| ]*) *\|(?P<usage>[^|]*)\|",
    re.MULTILINE,
)
_PROCESS = re.compile(r"^\| *(\d+)(?: +(\d+))? *\| *(\d+) *\|([^|]*)\| *(\S+?) *\|", re.MULTILINE)

# vllm-ascend's worker refuses to wake while weights may be in the FRACTAL_NZ layout, which is the default. It reads
# the argument from 0.20.2 on, and before that only the variable (`wake_up` in vllm_ascend/worker/).
_WITHOUT_NZ = Prerequisites(engine={"additional_config": {"weight_nz_mode": 0}}, env={"VLLM_ASCEND_ENABLE_NZ": "0"})


class Npu(TorchBacked):
    name = "npu"
    platform = "npu"
    # The environment variables that choose which chips a process sees.
    variables = ("ASCEND_RT_VISIBLE_DEVICES",)
    # These ids show that the machine has a card, even if its driver does not work.
    hardware_ids = HardwareIds(pci_vendors=("19e5",), pci_classes=("1200",), nodes="davinci[0-9]*")
    # `SPAWN` makes vLLM spawn its workers, because this runtime fails in a forked process.
    defaults = Defaults(env=SPAWN, prerequisites={"enable_sleep_mode": _WITHOUT_NZ})
    # The results record the environment variables that start with one of these, since they configure the runtime.
    tuning_env = (
        *("ASCEND_", "HCCL_", "ACL_", "ATB_", "NPU_", "TASK_QUEUE_ENABLE", "CPU_AFFINITY_CONF"),
        *("MULTI_STREAM_MEMORY_REUSE", "PER_STREAM_QUEUE", "STREAMS_PER_DEVICE"),
    )

    def survey(self, host: Host, wanted: Sequence[Unit]) -> Survey:
        """List every chip with its memory, and the processes that hold that memory."""
        mapping = run_tool(["npu-smi", "info", "-m"], host)
        if "There is no NPU card" in mapping:
            raise Absent("npu-smi finds no NPU card")
        # On Ascend 950 the table has other columns, whose numbers must not be mistaken for logic ids.
        if not re.search(r"NPU ID\s+Chip ID\s+Chip Logic ID", mapping):
            raise unreadable("npu-smi info -m", mapping, "no column of logic ids")
        table = run_tool(["npu-smi", "info"], host)
        logic_ids = {(npu, chip): logic for npu, chip, logic in _LOGIC_ID.findall(mapping)}
        chips, has_processes, processes = table.partition("Process id")
        holders = _holders(processes)
        rows = []
        for match in _CHIP.finditer(chips):
            chip = (match["npu"], match["chip"])
            if chip not in logic_ids:
                raise unreadable("npu-smi info -m", mapping, f"no logic id for NPU {chip[0]} chip {chip[1]}")
            # The last `used / total` pair is the HBM. On a chip without HBM, it is the only memory.
            pairs = re.findall(r"(\d+) */ *(\d+)", match["usage"])
            used, total = (int(number) * MIB for number in pairs[-1]) if pairs else (None, None)
            rows.append(
                Row(
                    id=logic_ids[chip],
                    name=match["name"],
                    total_bytes=total,
                    used_bytes=used,
                    holders=tuple(holders.get(chip, ())) if has_processes else None,
                    uuid=f"{match['bus']}-{match['chip']}" if ":" in match["bus"] else None,
                )
            )
        if not rows:
            raise unreadable("npu-smi info", table, "no chip in the table")
        version = re.search(r"Version: *([^\s|]+)", table)
        return Survey(rows=sorted(rows, key=lambda row: int(row.id)), driver=version[1] if version else None)

    def visible_ids(self, env: Mapping[str, str]) -> list[str] | None:
        """The ids in `ASCEND_RT_VISIBLE_DEVICES`. The runtime stops at a character that is no digit or comma."""
        value = env.get(self.variables[0])
        return None if value is None else re.findall(r"\d+", re.split(r"[^\d,]", value)[0])

    def visible(self, rows: Sequence[Row], env: Mapping[str, str]) -> list[Row]:
        listed = self.visible_ids(env)
        if listed and list(map(int, listed)) != sorted(set(map(int, listed))):
            raise hidden_error(env, self.variables, "the ids must ascend")
        return super().visible(rows, {self.variables[0]: ",".join(listed)} if listed else env)


def _holders(table: str) -> dict[Chip, list[Holder]]:
    holders: dict[Chip, list[Holder]] = {}
    for npu, chip, pid, name, used in _PROCESS.findall(table):
        holder = Holder(int(pid), name.strip() or None, int(used) * MIB if used.isdigit() else None)
        holders.setdefault((npu, chip or "0"), []).append(holder)
    return holders
