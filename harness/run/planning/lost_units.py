"""Lists the units that get no more test cases in this run, because they had a hardware fault or have disappeared.

A unit is one card or chip that a case can have to itself. A case leases its units, that is, locks them while it runs.
"""

from __future__ import annotations

import socket
from collections.abc import Callable, Mapping, Sequence

from harness.devices.protocol import Unit

Exchange = Callable[[Mapping[str, str]], Mapping[str, str]]
"""Sends newly lost units to the pytest-xdist controller, and returns all lost units that the controller knows.

Both map a unit's name to the reason why it was lost.
"""


class LostUnits:
    def __init__(self, exchange: Exchange = lambda lost: lost) -> None:
        self._exchange = exchange
        self._reasons: dict[str, str] = {}

    def add(self, reasons: Mapping[Unit, str]) -> None:
        """Record units as lost. Call it while they are still leased, so that the next case to lease one knows."""
        self._reasons.update(self._exchange({_name(unit): reason for unit, reason in reasons.items()}))

    def among(self, units: Sequence[Unit]) -> dict[Unit, str]:
        """Return the lost ones among `units`, each with its reason. Every call asks the controller for new ones."""
        self.add({})
        return {unit: self._reasons[_name(unit)] for unit in units if _name(unit) in self._reasons}


def _name(unit: Unit) -> str:
    """Return a name that includes the host, because pytest-xdist workers may be on several machines."""
    return f"{socket.gethostname()} {unit.key}"
