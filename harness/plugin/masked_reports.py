"""Masks secrets in what pytest reports: its terminal output, warnings, usage errors and JUnit files.

The terminal is masked as a stream. Reports and warnings are also masked in the process that makes them, for two
reasons. Other plugins write them to files. And under xdist they are printed by the main process. Only the workers
read the matrix files and call the user's hooks, so the main process does not know the secrets that come from those.
"""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import pytest

from harness.masking.mask import Mask
from harness.masking.output import masked_output


@contextlib.contextmanager
def masked_run(config: pytest.Config) -> Iterator[None]:
    """Mask everything that pytest prints or reports inside this block."""
    with masked_output(config.invocation_params.args) as mask:
        config.pluginmanager.register(MaskedReports(mask), "matrix-masked-reports")
        try:
            yield
        except pytest.UsageError as error:  # pytest prints this after the block has ended.
            error.args = tuple(mask.text(str(line)) for line in error.args)
            raise


class MaskedReports:
    """A pytest plugin whose hooks run before other plugins', and mask each report in place."""

    def __init__(self, mask: Mask) -> None:
        self._mask = mask

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._mask_report(report)
        report.user_properties[:] = [(name, self._masked(value)) for name, value in report.user_properties]
        if hasattr(report, "wasxfail"):
            report.wasxfail = self._masked(report.wasxfail)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._mask_report(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage) -> None:
        warning_message.message = self._masked(warning_message.message)

    @pytest.hookimpl(tryfirst=True)
    def pytest_internalerror(self, excrepr: Any) -> None:
        """Every plugin gets this same object, and makes text of it through its `toterminal` method."""
        text = self._mask.text(str(excrepr))
        excrepr.toterminal = lambda writer: writer.line(text)

    def _mask_report(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        if isinstance(report.longrepr, tuple):  # pytest stores a skip as a tuple.
            path, line, reason = report.longrepr
            report.longrepr = path, line, self._mask.text(reason)
        else:
            report.longrepr = self._masked(report.longrepr)
        report.sections = [(title, self._mask.text(text)) for title, text in report.sections]

    def _masked(self, value: Any) -> Any:
        """The masked text of `value` if it has a secret. Otherwise `value` itself, which keeps its structure."""
        text = str(value)
        masked = self._mask.text(text)
        return value if value is None or masked == text else masked
