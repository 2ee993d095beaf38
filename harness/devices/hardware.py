"""Tells "no card" from "no driver" without the vendor's software."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from pathlib import Path

ROOT = Path("/")


@dataclass(frozen=True)
class Signs:
    """How a vendor's cards show in the file system."""

    pci_vendors: tuple[str, ...] = ()
    pci_classes: tuple[str, ...] = ("",)
    """Prefixes of the class code. Vendors also make network cards, bridges and laptop graphics."""
    nodes: str | None = None
    """A pattern for the device nodes under `/dev`."""

    def find(self) -> str | None:
        """Evidence of a card that is meant for us.

        A card that has a driver but no node here is not: a container sees the whole PCI bus of its host.
        """
        if self.nodes and (node := min((ROOT / "dev").glob(self.nodes), default=None)):
            return f"/dev/{node.name} exists"
        for card in sorted((ROOT / "sys/bus/pci/devices").glob("*")):
            with contextlib.suppress(OSError):
                vendor, kind = ((card / name).read_text().strip().removeprefix("0x") for name in ("vendor", "class"))
                if vendor in self.pci_vendors and kind.startswith(self.pci_classes) and not (card / "driver").exists():
                    return f"the card at PCI {card.name} has no driver"
        return None
