"""Reserves what a case needs while it runs: device units, their memory, and the host's cores.

- `reservation.py` is the entry point. It leases units and applies the memory gate around an engine, with the parts in
  `harness.devices`.
- `hooks.py` is the interface through which it calls a user's setup and teardown.
- `host_lock.py` keeps other cases off the host's cores while an engine is timed.
- `calibration.py` measures how fast those cores are at that moment.
"""
