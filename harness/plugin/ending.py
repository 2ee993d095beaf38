"""Completes a run's results and sets pytest's exit status, whether the run finished or was interrupted.

A case is one test: one combination of a matrix's values. A case has a verdict if it was really tested, and not blocked
(impossible to test), skipped or left unrun. The baseline is the earlier results that `--matrix-baseline` names.
"""

from __future__ import annotations

import signal
import threading

import pytest

from harness.matrix.cases import sample
from harness.matrix.loader import SUFFIXES
from harness.plugin import require
from harness.plugin.collection import selected_devices
from harness.plugin.controller import Controller
from harness.plugin.recorder import Recorder
from harness.results import diff
from harness.results.reading import has_verdict
from harness.results.record import Results


class SessionEnd:
    """The pytest plugin that fails a run for reasons that belong to no single test.

    Those are a regression against the baseline, a card that failed or disappeared, a full disk, and an unmet
    `--matrix-require`, which demands that the selected devices are present and that cases really ran.
    """

    def __init__(
        self, config: pytest.Config, controller: Controller, recorder: Recorder, baseline: Results | None
    ) -> None:
        self._config, self._controller, self._recorder, self._baseline = config, controller, recorder, baseline
        self.changes: list[diff.Change] = []
        """The changes against `--matrix-baseline`. Empty until the session has finished."""

    def pytest_sessionstart(self) -> None:
        # A CI service ends a job with SIGTERM. Treat it as Ctrl-C, so that the report is finished.
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            self._config.add_cleanup(_restore_sigterm)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        """Make an invalid matrix a usage error. After a collection error, xdist would still run the other files."""
        if report.failed and report.nodeid.lower().endswith(SUFFIXES):
            raise pytest.UsageError(report.longreprtext)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        stop_reason = self._controller.close()
        if not self._recorder.opened:
            self._recorder.finish()  # The folder may have been locked before a usage error stopped the run.
            return
        results = self._recorder.results
        results.problems += [stop_reason] if stop_reason else []
        self._complete(results)
        written = self._write(results)
        failed = results.problems or any(change.regression for change in self.changes)
        if stop_reason or not written:
            session.exitstatus = pytest.ExitCode.INTERRUPTED
        elif failed and session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _complete(self, results: Results) -> None:
        """Add what can be known only when every case has run."""
        option = self._config.option
        if option.matrix_require:
            results.problems += require.unmet(results, selected_devices(self._config))
        if option.matrix_sample:
            _record_coverage(results, option.matrix_seed)
        if self._baseline:
            self.changes = diff.compare(self._baseline, results)

    def _write(self, results: Results) -> bool:
        """Write the final results. Returns whether that succeeded."""
        try:
            self._recorder.finish()
        except OSError as error:
            # The same full disk may be what stopped the run.
            if (problem := self._recorder.cannot_write(error)) not in results.problems:
                results.problems.append(problem)
            return False
        return True


def _restore_sigterm() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _record_coverage(results: Results, seed: str) -> None:
    """Record how many pairs of axis values each matrix's sample covered.

    `--matrix-sample` runs only enough cases to have every such pair once. Only cases with a verdict cover a pair.
    """
    for name, info in results.matrices.items():
        if cases := [case for case in results.cases if case.matrix == name]:
            tested = [case.axes for case in cases if has_verdict(case)]
            covered = len(sample.all_pairs(tested))
            possible = len(sample.all_pairs(case.axes for case in cases))
            info.coverage = (
                f"pairwise sample, seed {seed}: {len(tested):,} of {len(cases):,} cases have a verdict, "
                f"covering {covered:,} of {possible:,} pairs of axis values"
            )
