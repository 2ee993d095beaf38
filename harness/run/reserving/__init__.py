"""Reserves what a test case needs while it runs: cards, their memory, and the host's cores.

- `reservation.py` is the entry point. It locks the cards, waits for free memory before an engine starts, and looks for
  a leak afterwards. It uses `harness.devices` for that.
- `hooks.py` is the interface through which `reservation.py` calls a user's setup and teardown.
- `turn.py` lets only one case of a pytest process run an engine at a time.
- `host_lock.py` keeps other cases off the host's cores while an engine is timed.
- `calibration.py` measures how fast those cores are at that moment.
"""
