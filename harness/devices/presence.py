"""Whether units that were there at the start of the run still are."""

from __future__ import annotations

import time
from collections.abc import Sequence

from harness.devices.protocol import Device, Host, Inventory, Unit

PATIENCE_SECONDS = 10.0
"""A vendor's tool may fail for a moment, as while another card is reset."""
POLL_SECONDS = 1.0


def probe(device: Device, host: Host) -> Inventory:
    try:
        return device.probe(host)
    except Exception as error:  # A third party's device must not end the run.
        return Inventory("broken", f"probing failed: {type(error).__name__}: {error}")


def gone(device: Device, host: Host, known: Sequence[Unit], unread: Sequence[Unit], timeout: float) -> dict[Unit, str]:
    """What has become of the `unread` units, whose memory cannot be read. Empty if the device still lists them.

    The loss of one may renumber others of the `known` ones, whose ids then name another card or none.
    """
    deadline = time.monotonic() + min(timeout, PATIENCE_SECONDS)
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
        for unit in known
        if ids.get(unit.key) != unit.id
    }
