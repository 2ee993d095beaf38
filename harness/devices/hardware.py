"""Looks for a vendor's cards in `/dev` and `/sys`, to tell a machine with no card from one with no working driver."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from pathlib import Path

ROOT = Path("/")


@dataclass(frozen=True)
class HardwareIds:
    """The PCI ids and device nodes by which a vendor's cards can be recognised."""

    pci_vendors: tuple[str, ...] = ()
    """The PCI vendor ids, in hexadecimal without `0x`."""
    pci_classes: tuple[str, ...] = ("",)
    """Prefixes of the PCI class code, since vendors also make network cards, bridges and laptop graphics."""
    nodes: str | None = None
    """A glob pattern for the device nodes under `/dev`."""

    def find(self) -> str | None:
        """Describe a card that this machine or container should be able to use, or return None if there is none.

        A card that has a driver but no device node is ignored, because a container sees its host's whole PCI bus,
        including the cards that it was not given.
        """
        if self.nodes and (node := min((ROOT / "dev").glob(self.nodes), default=None)):
            return f"/dev/{node.name} exists"
        for card in sorted((ROOT / "sys/bus/pci/devices").glob("*")):
            with contextlib.suppress(OSError):
                vendor, pci_class = (
                    (card / name).read_text().strip().removeprefix("0x") for name in ("vendor", "class")
                )
                if (
                    vendor in self.pci_vendors
                    and pci_class.startswith(self.pci_classes)
                    and not (card / "driver").exists()
                ):
                    return f"the card at PCI {card.name} has no driver"
        return None
