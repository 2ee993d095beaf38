"""Times the phases of a test case, such as `build` and `generate`, and holds the deadline of the current one.

The time budget is the limit on the duration of the whole run. If a case has a time limit that ends sooner, its clock
uses that limit as the budget.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable

CUT_OFF = "CutOff"
"""The type of a result's cause if the time budget, or the end of the run, stopped the case."""


class OverBudget(Exception):
    """The run's time budget, or the case's time limit, is used up."""


class Clock:
    def __init__(
        self,
        on_phase: Callable[[str], None] = lambda phase: None,
        budget_end: float = math.inf,
        on_wait: Callable[[], None] = lambda: None,
        budget: str = "the time budget",
        stop: threading.Event | None = None,
    ) -> None:
        """`on_phase` is called as each phase begins, and `on_wait` several times a second while waiting for a child.

        `budget_end` is a time on the monotonic clock. `budget` says in messages which limit that is.
        Setting `stop` does to a case in another thread what Ctrl-C does in the main thread.
        """
        self._on_phase = on_phase
        self.on_wait = on_wait
        self.budget = budget
        self._budget_end = budget_end
        self._stop = stop or threading.Event()
        self._phases: dict[str, float] = {}
        self.phase = ""
        self.allowed = math.inf
        """How many seconds the current phase may take."""
        self.entered = time.monotonic()
        """When the current phase began."""

    def enter(self, phase: str, allowed: float = math.inf) -> None:
        """Start a phase that may take `allowed` seconds."""
        now = time.monotonic()
        if self.phase:
            self._phases[self.phase] = self._phases.get(self.phase, 0) + now - self.entered
        self.phase, self.allowed, self.entered = phase, allowed, now
        if phase:
            self._on_phase(phase)

    def remaining(self) -> float:
        """Return the seconds that are left in this phase. Raises `OverBudget` if the budget is used up."""
        self.check()
        return min(self.entered + self.allowed, self._budget_end) - time.monotonic()

    def budget_left(self) -> float:
        return max(0, self._budget_end - time.monotonic())

    def check(self) -> None:
        """Raise `OverBudget` if the budget is used up."""
        if self._stop.is_set():
            raise KeyboardInterrupt
        if not self.budget_left():
            raise OverBudget

    def take(self) -> dict[str, float]:
        """End the current phase. Return the seconds spent in each phase since the last call."""
        self.enter("")
        phases, self._phases = self._phases, {}
        return {phase: round(seconds, 3) for phase, seconds in phases.items()}
