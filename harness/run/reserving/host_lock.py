"""A readers-writer lock on the host's CPU cores, so that nothing else runs while an engine is timed.

Every running test case holds the lock shared. A case whose engine's speed is being measured holds it exclusively. The
lock is a file with `flock`, so it covers every vllm-matrix process on the machine.

`flock` lets new shared holders overtake a process that waits for the exclusive lock, perhaps for ever. So there is a
second file, the queue lock. Every case takes it before it takes the cores, and a timed case keeps it while it waits.

To avoid a deadlock, a case must release this lock before it waits for a free card.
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
"""The phase that a case is in while it waits for this lock."""
# Other releases of vllm-matrix on the same machine lock the same two files, so their names must stay.
_CORES_FILE = "cores.turn"
_QUEUE_FILE = "turnstile.turn"


def enable() -> None:
    """Create the lock's files. A run calls this if it will time an engine; until one does, cases take no lock."""
    for name in (_QUEUE_FILE, _CORES_FILE):
        os.close(lease.open_lock(name))


class HostLock:
    """One attempt's hold on the lock. Both ways to acquire it raise `OverBudget` if the time runs out first."""

    def __init__(self, clock: Clock, finish_loading: Callable[[], None]) -> None:
        """`finish_loading` waits until the reference model has been loaded.

        That is the trusted model that an engine's output is compared with. It loads in the background.
        """
        self._clock = clock
        self._finish_loading = finish_loading
        self._held = contextlib.ExitStack()

    def acquire_shared(self) -> None:
        """Give up any earlier hold, and wait until no engine on the machine is being timed."""
        self.release()
        if lease.has_lock(_CORES_FILE):
            with self._lock(_QUEUE_FILE, fcntl.LOCK_EX):
                self._held.enter_context(self._lock(_CORES_FILE, fcntl.LOCK_SH))

    def acquire_exclusive(self) -> None:
        """Give up any earlier hold, and wait until no other case on the machine is running."""
        self._finish_loading()
        self._clock.enter(PHASE)
        self.release()
        self._held.enter_context(self._lock(_QUEUE_FILE, fcntl.LOCK_EX))
        self._held.enter_context(self._lock(_CORES_FILE, fcntl.LOCK_EX))

    def wait_for_background_work(self) -> None:
        """Wait for the reference model to load. Call this before the attempt's last `release`.

        An engine that fails at once ends its attempt while the reference is still loading. That load would slow down
        an engine that is timed next.
        """
        if lease.has_lock(_CORES_FILE):
            # The case has its result by now, and the end of the run's time must not discard it.
            with contextlib.suppress(OverBudget):
                self._finish_loading()

    def release(self) -> None:
        self._held.close()

    @contextlib.contextmanager
    def _lock(self, name: str, operation: int) -> Iterator[None]:
        with os.fdopen(lease.open_lock(name)) as file:
            while not lease.try_flock(file.fileno(), operation):
                time.sleep(lease.POLL_SECONDS)
                if self._clock.phase != PHASE:
                    self._clock.enter(PHASE)
                self._clock.check()
                self._clock.on_wait()
            yield
