"""Stops a child process from using the device while another engine uses it. See `harness.run.reuse.early_start`."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable

from .fork_safety import RUNTIMES


def forbid_device_use() -> Callable[[], None]:
    """Make this process exit if torch is about to start a device's runtime. Return a function that removes the guard.

    Call this after torch is imported, or it guards nothing. If this process exits, pytest's process gets no
    configuration from it, and starts a new one for the same work once the device is free.
    """
    torch = vars(sys.modules["torch"]) if "torch" in sys.modules else {}
    # Torch calls `_lazy_init` of a runtime before its first use of the device.
    originals = {name: torch[name]._lazy_init for name in RUNTIMES if hasattr(torch.get(name), "_lazy_init")}
    is_forbidden = True

    def guarded(original: Callable[[], None]) -> Callable[[], None]:
        # A module that is imported meanwhile may save a reference to the wrapper, so it must also work after `allow`.
        return lambda: os._exit(0) if is_forbidden else original()

    def allow() -> None:
        nonlocal is_forbidden
        is_forbidden = False
        for name, original in originals.items():
            torch[name]._lazy_init = original

    for name, original in originals.items():
        torch[name]._lazy_init = guarded(original)
    return allow
