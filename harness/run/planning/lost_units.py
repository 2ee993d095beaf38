"""The units that take no more cases in this run: those with a hardware fault, and those that their device has lost."""

from __future__ import annotations

import socket
from collections.abc import Callable, Mapping, Sequence

from harness.devices.protocol import Unit

Exchange = Callable[[Mapping[str, str]], Mapping[str, str]]
"""Tells the whole run of some units, and returns all that it knows of. Both map a unit's name to what befell it."""


class LostUnits:
    def __init__(self, exchange: Exchange = lambda news: news) -> None:
        self._exchange = exchange
        self._known: dict[str, str] = {}

    def add(self, reasons: Mapping[Unit, str]) -> None:
        """Call it while the units are leased, so that whoever leases one next hears of it."""
        self._known.update(self._exchange({_name(unit): reason for unit, reason in reasons.items()}))

    def among(self, units: Sequence[Unit]) -> dict[Unit, str]:
        """Asks the rest of the run each time."""
        self.add({})
        return {unit: self._known[_name(unit)] for unit in units if _name(unit) in self._known}


def _name(unit: Unit) -> str:
    """Workers may be on several machines."""
    return f"{socket.gethostname()} {unit.key}"
