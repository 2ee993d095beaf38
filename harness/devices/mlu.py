"""Cambricon cards, through `cnmon`."""

from __future__ import annotations

import re
from collections.abc import Sequence

from harness.devices.amounts import MIB
from harness.devices.hardware import HardwareIds
from harness.devices.protocol import SPAWN, Defaults, Holder, Host, Unit
from harness.devices.survey import Row, Survey, run_tool, unreadable
from harness.devices.torch_backed import TorchBacked


class Mlu(TorchBacked):
    name = "mlu"
    platform = "mlu"
    # The environment variables that choose which cards a process sees.
    variables = ("CN_VISIBLE_DEVICES", "MLU_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
    # These are removed from an engine's environment. vLLM rewrites MLU_VISIBLE_DEVICES for each data-parallel rank.
    # The runtime prefers CN_VISIBLE_DEVICES, so with that set, every rank would take the first card.
    withheld = ("CN_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
    # `SPAWN` makes vLLM spawn its workers, because this runtime fails in a forked process.
    defaults = Defaults(env=SPAWN)
    # These ids show that the machine has a card, even if its driver does not work.
    hardware_ids = HardwareIds(pci_vendors=("cabc",), nodes="cambricon_dev[0-9]*")
    torch_probe_mode = "list"  # Ask torch for each card's compute capability, and not only for the number of cards.
    # The results record the environment variables that start with one of these, since they configure the runtime.
    tuning_env = ("CN_", "CNCL_", "CNNL_", "CNRT_", "MLU_", "NEUWARE_HOME", "ENABLE_FALLBACK_TO_CPU", "ENABLE_MLU_")

    def survey(self, host: Host, wanted: Sequence[Unit]) -> Survey:
        """List every card with its memory, and the processes that hold that memory."""
        text = run_tool(["cnmon", "info"], host)
        cards = re.split(r"^Card +\d+ *$", text, flags=re.MULTILINE)[1:]
        if not cards:
            raise unreadable("cnmon info", text, "no card in it")
        return Survey(rows=[_row(index, card) for index, card in enumerate(cards)], driver=_field(cards[0], "Driver"))


def _row(index: int, card: str) -> Row:
    # The section on virtual memory also has the keys Total and Used, so look only in this one.
    physical = _section(card, "Physical Memory Usage") or ""
    processes = _section(card, "Processes")
    uuid = _field(card, "UUID")
    return Row(
        id=str(index),
        name=_field(card, "Product Name"),
        total_bytes=_bytes(physical, "Total"),
        used_bytes=_bytes(physical, "Used"),
        holders=None if processes is None else _holders(processes),
        uuid=uuid,
        aliases=(uuid.removeprefix("MLU-"),) if uuid else (),
    )


def _holders(processes: str) -> tuple[Holder, ...]:
    parts = re.split(r"^ *PID *: *(\d+) *$", processes, flags=re.MULTILINE)[1:]
    # A command line may hold a secret, so only its first word is kept.
    return tuple(
        Holder(int(pid), (_field(rest, "cmdline") or "").partition(" ")[0] or None, _bytes(rest, "MLU Memory Usage"))
        for pid, rest in zip(parts[::2], parts[1::2], strict=True)
    )


def _section(text: str, title: str) -> str | None:
    """The lines that are indented below a title."""
    match = re.search(rf"^( *){title} *(?::.*)?$((?:\n\1 +.*)*)", text, re.MULTILINE)
    return match[2] if match else None


def _field(text: str, key: str) -> str | None:
    match = re.search(rf"^ *{key} *: *(\S.*?) *$", text, re.MULTILINE)
    return match[1] if match and match[1] != "N/A" else None


def _bytes(text: str, key: str) -> int | None:
    match = re.fullmatch(r"(\d+) *MiB", _field(text, key) or "")
    return int(match[1]) * MIB if match else None
