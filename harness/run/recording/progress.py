"""Stores what a running test case has done so far, because a run that is killed has no time to store anything."""

from __future__ import annotations

import time
from collections.abc import Callable
from datetime import datetime, timezone

from harness.judging.failure import Failure, FailureKind
from harness.matrix.vocabulary import FAILING
from harness.results.record import CaseResult, Cause
from harness.results.redact import Redactor
from harness.run.process.clock import CUT_OFF
from harness.run.process.log import Log
from harness.run.recording import records
from harness.run.recording.attempts import AttemptResult, FinishedCase, finish

TIME_PER_REPORT = 50
"""After a report, the next one for a growing log waits this many times as long as that report took."""


class Progress:
    """Reports the result that one case would have if the run ended at this moment.

    That result is `not_run`, with the phase and the log so far. Once the case has failed, it is that failure.
    """

    def __init__(
        self,
        record: CaseResult,
        redactor: Redactor,
        report: Callable[[FinishedCase], None],
        settle: Callable[[CaseResult], None],
    ) -> None:
        """`report` stores a result. `settle` sets a record's pytest outcome, by the case's `expect` rules."""
        self.record = record
        self.log = Log()
        """The log of the attempt that is running."""
        self._redactor = redactor
        self._report = report
        self._settle = settle
        self._started, self._start = datetime.now(timezone.utc), time.monotonic()
        self.phase = "setup"
        self._reported_bytes = 0
        self._next_report = 0.0
        self._failure: FinishedCase | None = None

    def enter(self, phase: str) -> None:
        self.phase = phase
        self.report()

    def tick(self) -> None:
        """Report again if the log has grown. This is cheap enough to call in a loop."""
        if time.monotonic() >= self._next_report and self.log.bytes_so_far() != self._reported_bytes:
            self.report()

    def keep_failure(self, record: CaseResult) -> None:
        """If `record` is a failure, store it at once, so that a hook or a later attempt that hangs cannot lose it.

        Any other status is ignored. The case could still fail, and a resumed run would trust the stored status and not
        run the case again.
        """
        if record.status in FAILING:
            record = record.model_copy(deep=True)
            self._settle(record)
            self._failure = self._with_log(record)
            self._report(self._failure)

    def report(self) -> None:
        if self._failure:
            return
        start = time.monotonic()
        self._reported_bytes = self.log.bytes_so_far()
        finished = self.cut_off(f"interrupted: the run ended in this case's {self.phase} phase")
        finished.record.left_out = None  # The case was interrupted, and not left out on purpose.
        self._report(finished)
        self._next_report = start + TIME_PER_REPORT * (time.monotonic() - start)

    def cut_off(self, reason: str) -> FinishedCase:
        """The result if the case gets no further."""
        if self._failure:
            return self._failure
        cause = Cause(type=CUT_OFF, message=reason, phase=self.phase)
        return self._with_log(records.stopped(self.record, Failure(FailureKind.UNFINISHED, cause, reason)))

    def _with_log(self, record: CaseResult) -> FinishedCase:
        record.started, record.duration = self._started, round(time.monotonic() - self._start, 3)
        return finish([AttemptResult(record, self.log.so_far())], deciding_index=0, redactor=self._redactor)
