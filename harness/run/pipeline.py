"""Begins the next case in a thread while the current one runs, so that the device does not wait for the host.

pytest asks for one case at a time, and gets no report about a case until it has asked for that case.
`run.reserving.turn` says what the two cases may do at the same time.

A case is one test: one combination of a matrix's values. Its turn is its right to run an engine.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from harness.run.recording.attempts import FinishedCase
from harness.run.reserving.turn import POLL_SECONDS, Turn

STOP_SECONDS = 5.0
"""How long to wait for a stopped case's thread. Its processes always end when pytest exits."""


@dataclass(frozen=True)
class Controls:
    """What a running case is given to report its progress, and to synchronise with the case that overlaps it."""

    on_phase: Callable[[str], None]
    """Called as each phase begins, such as `build` or `generate`."""
    on_progress: Callable[[FinishedCase], None]
    """Called from time to time with the result that the case would have if the run were killed at that moment."""
    turn: Turn
    stop: threading.Event
    """Once this is set, the case raises `KeyboardInterrupt` the next time that it waits."""


@dataclass(frozen=True)
class CaseRun:
    """How to run the case with this name."""

    name: str
    run: Callable[[Controls], FinishedCase]
    on_phase: Callable[[str], None]
    on_progress: Callable[[FinishedCase], None]


class Pipeline:
    def __init__(self) -> None:
        self._early: _EarlyCase | None = None

    def run(self, case: CaseRun, following: CaseRun | None) -> FinishedCase:
        """Return the result of `case`, which may have begun already. `following` begins in a background thread."""
        if self._early and self._early.name != case.name:  # Another pytest plugin has skipped or repeated a test.
            self.stop()
        early, self._early = self._early, None
        if early:
            self._early = _EarlyCase(following, early.turn) if following else None
            if finished := early.result():
                return finished
            self.stop()
        turn = Turn()
        self._early = _EarlyCase(following, turn) if following else None
        return case.run(Controls(case.on_phase, case.on_progress, turn, threading.Event()))

    def stop(self) -> None:
        """End the case that began early, as when pytest stops at the first failure. It leaves no result."""
        if self._early:
            self._early.stop()
        self._early = None


class _EarlyCase:
    """A case that runs in a thread."""

    def __init__(self, case: CaseRun, previous: Turn) -> None:
        self.name, self.turn = case.name, Turn(previous)
        self._previous = previous
        self._stop = threading.Event()
        self._unsent: dict[str, Callable[[], None]] = {}
        """The latest report of each kind. `result` sends them, so that pytest is called only from its own thread."""
        self._outcome: FinishedCase | BaseException | None = None
        # `Thread.join` is not used. After Ctrl-C has interrupted it, Python 3.11 reports a running thread as ended.
        self._has_ended = threading.Event()
        threading.Thread(target=self._run, args=(case,), name=f"vllm-matrix {case.name}", daemon=True).start()

    def result(self) -> FinishedCase | None:
        """Wait for the case to end. None means that it ended before its turn, and the caller must run it again."""
        self._previous.let_the_next_start()
        try:
            while not self._has_ended.wait(POLL_SECONDS):
                self._send_reports()
        except KeyboardInterrupt:
            self.stop()
            self._send_reports()  # The last one has the log of the interrupted case.
            raise
        if isinstance(self._outcome, BaseException):
            self._send_reports()
            raise self._outcome
        return self._outcome if self.turn.was_taken else None

    def stop(self) -> None:
        self._stop.set()
        self._has_ended.wait(STOP_SECONDS)

    def _run(self, case: CaseRun) -> None:
        controls = Controls(
            on_phase=lambda phase: self._unsent.update(phase=partial(case.on_phase, phase)),
            on_progress=lambda so_far: self._unsent.update(progress=partial(case.on_progress, so_far)),
            turn=self.turn,
            stop=self._stop,
        )
        try:
            self._outcome = case.run(controls)
        except BaseException as error:
            self._outcome = error
        self._has_ended.set()

    def _send_reports(self) -> None:
        for kind in list(self._unsent):
            self._unsent.pop(kind)()
