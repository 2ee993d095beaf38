"""A pytest process has two cases in progress. Only the one that has the turn may run an engine.

While the engine of one case runs, the next case imports vLLM and resolves its configuration. While the output of the
first is checked, the engine of the next runs. `run.pipeline` gives the second case a thread for that.

A case is one test: one combination of a matrix's values.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable

from harness.run.process.clock import Clock, OverBudget

POLL_SECONDS = 0.05


class Turn:
    """One case's right to run an engine. Each method that waits raises `OverBudget` at the run's time limit."""

    def __init__(self, previous: Turn | None = None) -> None:
        """`previous` is the turn of the case before, if that case is still in progress."""
        self._lock: threading.Lock = previous._lock if previous else threading.Lock()
        self._next_may_prepare, self._next_may_start = threading.Event(), threading.Event()
        self._may_prepare: threading.Event | None = previous._next_may_prepare if previous else None
        self._may_start: threading.Event | None = previous._next_may_start if previous else None
        self.is_early = previous is not None
        """Whether the case began before the previous one had ended."""
        self.latest_start = math.inf
        """After this time on the monotonic clock, an early case could no longer end within the run's time limit."""
        self.is_held = False
        self.was_taken = False

    def wait_to_prepare(self, clock: Clock) -> None:
        """Wait until the previous case has begun to build its engine."""
        if self._may_prepare:
            _wait(self._may_prepare.wait, clock)

    def take(self, clock: Clock) -> None:
        """Wait until the other case runs no engine, and keep it from starting one."""
        if self.is_held:
            return
        if self._may_start and not self.was_taken:
            clock.enter("lease")  # To the user, this is the same as waiting for a free card.
            _wait(self._may_start.wait, clock)
            if time.monotonic() > self.latest_start:
                raise OverBudget
        if not self._lock.acquire(blocking=False):
            clock.enter("lease")
            acquire(self._lock, clock)
        self.is_held = self.was_taken = True

    def let_the_next_prepare(self) -> None:
        self._next_may_prepare.set()

    def let_the_next_start(self) -> None:
        """Let the next case run its engine. This case can take the turn again later, as for a second attempt."""
        self.release()
        self._next_may_prepare.set()
        self._next_may_start.set()

    def release(self) -> None:
        """Give up the turn. A next case that has not had its turn yet still waits for `let_the_next_start`."""
        if self.is_held:
            self.is_held = False
            self._lock.release()


def acquire(lock: threading.Lock, clock: Clock) -> None:
    """Wait for the lock, but no longer than the clock allows."""
    _wait(lambda seconds: lock.acquire(timeout=seconds), clock)


def _wait(succeeds_within: Callable[[float], bool], clock: Clock) -> None:
    """Call a function that waits for some seconds, until it returns true or the clock's time is up."""
    while not succeeds_within(POLL_SECONDS):
        clock.check()
        clock.on_wait()
