"""What a running case has done so far. It is on record as it goes, since a killed run has no time to write it."""

from __future__ import annotations

import time
from collections.abc import Callable
from datetime import datetime, timezone

from harness.judging.failure import Failure, FailureKind
from harness.results.record import CaseResult, Cause
from harness.results.redact import Redactor
from harness.run.process.clock import CUT_OFF
from harness.run.process.log import Log
from harness.run.recording import records
from harness.run.recording.attempts import AttemptResult, FinishedCase, finish

TIME_PER_REPORT = 50
"""Reporting a log that grows takes at most one part in this many of a case's time."""


class Progress:
    def __init__(self, record: CaseResult, redactor: Redactor, report: Callable[[FinishedCase], None]) -> None:
        self.record = record
        self.log = Log()
        """Of the try that is running."""
        self._redactor = redactor
        self._report = report
        self._started, self._start = datetime.now(timezone.utc), time.monotonic()
        self.phase = "setup"
        self._reported_bytes = 0
        self._due = 0.0

    def enter(self, phase: str) -> None:
        self.phase = phase
        self.report()

    def tick(self) -> None:
        if time.monotonic() >= self._due and self.log.bytes_so_far() != self._reported_bytes:
            self.report()

    def report(self) -> None:
        start = time.monotonic()
        self._reported_bytes = self.log.bytes_so_far()
        finished = self.cut_off(f"interrupted: the run ended in this case's {self.phase} phase")
        finished.record.left_out = None
        self._report(FinishedCase(self._redactor.record(finished.record), finished.logs))
        self._due = start + TIME_PER_REPORT * (time.monotonic() - start)

    def cut_off(self, reason: str) -> FinishedCase:
        """The result if the case gets no further."""
        cause = Cause(type=CUT_OFF, message=reason, phase=self.phase)
        record = records.stopped(self.record, Failure(FailureKind.UNFINISHED, cause, reason))
        record.started, record.duration = self._started, round(time.monotonic() - self._start, 3)
        return finish([AttemptResult(record, self.log.so_far())], 0, self._redactor)
