"""Finds out whether units have disappeared since the start of the run.

A *unit* is one card or chip that a test can have to itself.
"""

from __future__ import annotations

import time
from collections.abc import Sequence

from harness.devices.protocol import Device, Host, Inventory, Unit

RETRY_SECONDS = 10.0
"""How long to keep probing. A vendor's tool may fail for a moment, for example while another card is reset."""
POLL_SECONDS = 1.0


def probe(device: Device, host: Host) -> Inventory:
    """Call `device.probe`, which lists the units, and report any exception as a broken device."""
    try:
        return device.probe(host)
    except Exception as error:  # A bug in a vendor's package must not end the run.
        return Inventory("broken", f"probing failed: {type(error).__name__}: {error}")


def missing_units(
    device: Device, host: Host, at_start: Sequence[Unit], unread: Sequence[Unit], timeout: float
) -> dict[Unit, str]:
    """The units that cannot be used any more, each with the reason. Empty if the device still lists all of `unread`.

    `unread` are the units whose memory could not be read, and `at_start` are all that the run began with. Losing one
    unit can renumber others. Renumbered units are returned too, because their ids would select another card or none.
    """
    deadline = time.monotonic() + min(timeout, RETRY_SECONDS)
    while True:
        now = probe(device, host)
        ids = {unit.key: unit.id for unit in now.units}
        if all(ids.get(unit.key) == unit.id for unit in unread):
            return {}
        if (remaining := deadline - time.monotonic()) <= 0:
            break
        time.sleep(min(POLL_SECONDS, remaining))
    if now.state != "present":
        return dict.fromkeys(unread, f"the device is now {now.state}: {now.reason}")
    return {
        unit: f"the device now calls it {ids[unit.key]}" if unit.key in ids else "the device no longer lists it"
        for unit in at_start
        if ids.get(unit.key) != unit.id
    }
