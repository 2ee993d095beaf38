"""Takes turns at the host's cores: any number of cases work at once, or one is timed.

Whoever works holds a shared `flock`, and whoever is timed holds it alone. Both pass through a turnstile, which the
second keeps while it waits, so that no new work overtakes it. Nobody waits for a unit while holding either.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import time
from collections.abc import Callable, Iterator

from harness.devices import lease
from harness.run.process.clock import Clock, OverBudget

PHASE = "quiet"
_CORES = "cores.turn"
_TURNSTILE = "turnstile.turn"


def announce() -> None:
    """Call it in a run that will time an engine. Until one does, the machine's cases need no lock."""
    for name in (_TURNSTILE, _CORES):
        os.close(lease.open_lock(name))


class HostLock:
    """That of one try at a case. Every wait raises `OverBudget` once the time is up."""

    def __init__(self, clock: Clock, finish_loading: Callable[[], None]) -> None:
        """`finish_loading` waits for what this process has running in the background."""
        self._clock = clock
        self._finish_loading = finish_loading
        self._held = contextlib.ExitStack()

    def work(self) -> None:
        self.rest()
        if lease.has_lock(_CORES):
            with self._lock(_TURNSTILE, fcntl.LOCK_EX):
                self._held.enter_context(self._lock(_CORES, fcntl.LOCK_SH))

    def be_alone(self) -> None:
        self._finish_loading()
        self._clock.enter(PHASE)
        self.rest()
        self._held.enter_context(self._lock(_TURNSTILE, fcntl.LOCK_EX))
        self._held.enter_context(self._lock(_CORES, fcntl.LOCK_EX))

    def leave_nothing_running(self) -> None:
        """An engine that fails at once ends its try before the reference has loaded."""
        if lease.has_lock(_CORES):
            with contextlib.suppress(OverBudget):  # The verdict is in hand.
                self._finish_loading()

    def rest(self) -> None:
        self._held.close()

    @contextlib.contextmanager
    def _lock(self, name: str, kind: int) -> Iterator[None]:
        with os.fdopen(lease.open_lock(name)) as file:
            while not lease.try_flock(file.fileno(), kind):
                time.sleep(lease.POLL_SECONDS)
                if self._clock.phase != PHASE:
                    self._clock.enter(PHASE)
                self._clock.check()
                self._clock.on_wait()
            yield
