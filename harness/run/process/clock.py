"""The phases of a case: how long each took, and when the current one must end."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

CUT_OFF = "CutOff"
"""The type of the cause of a case that was ended from outside."""


class OverBudget(Exception):
    """The time is used up: the run's, or all that the case has."""


class Clock:
    def __init__(
        self,
        on_phase: Callable[[str], None] = lambda phase: None,
        budget_end: float = math.inf,
        on_wait: Callable[[], None] = lambda: None,
        budget: str = "the time budget",
    ) -> None:
        """`on_wait` is called again and again while a child is waited for. `budget` names what ends at `budget_end`."""
        self._on_phase = on_phase
        self.on_wait = on_wait
        self.budget = budget
        self._budget_end = budget_end
        self._phases: dict[str, float] = {}
        self.phase = ""
        self.allowed = math.inf
        self.entered = time.monotonic()

    def enter(self, phase: str, allowed: float = math.inf) -> None:
        """Start a phase that may take `allowed` seconds."""
        now = time.monotonic()
        if self.phase:
            self._phases[self.phase] = self._phases.get(self.phase, 0) + now - self.entered
        self.phase, self.allowed, self.entered = phase, allowed, now
        if phase:
            self._on_phase(phase)

    def remaining(self) -> float:
        """Seconds left in this phase. Raises `OverBudget` once the run's own time is up."""
        self.check()
        return min(self.entered + self.allowed, self._budget_end) - time.monotonic()

    def budget_left(self) -> float:
        return max(0, self._budget_end - time.monotonic())

    def check(self) -> None:
        if not self.budget_left():
            raise OverBudget

    def take(self) -> dict[str, float]:
        """End the current phase, and hand over the seconds spent in each."""
        self.enter("")
        phases, self._phases = self._phases, {}
        return {phase: round(seconds, 3) for phase, seconds in phases.items()}
