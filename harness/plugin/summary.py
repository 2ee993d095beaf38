"""Adapts pytest's own terminal output to matrix cases, and adds the run's summary at its end.

A case is one test: one combination of a matrix's values. Its status is `fallback` if its output was right, but vLLM ran
something other than what was asked. It is `unverified` if something that it requested was not proven.
"""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest

from harness.plugin.controller import Controller
from harness.plugin.ending import SessionEnd
from harness.plugin.recorder import Recorder
from harness.plugin.screen import Screen
from harness.report import terminal
from harness.report.run_folder import PAGE

_NOT_SHOWN_AS_PASSED = {"fallback": ("FALLBACK", {"yellow": True}), "unverified": ("UNVERIFIED", {"blue": True})}
"""The word and colour that `pytest -v` shows for these statuses, in place of a green PASSED."""


class Summary:
    def __init__(
        self, config: pytest.Config, controller: Controller, recorder: Recorder, ending: SessionEnd, screen: Screen
    ) -> None:
        self._config, self._controller, self._recorder = config, controller, recorder
        self._ending, self._screen = ending, screen

    def pytest_sessionstart(self) -> None:
        self._screen.attach()

    @pytest.hookimpl(wrapper=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> Generator[None, Any, Any]:
        """Print no dot for a case, which gets a whole line, and choose its word for `-v`."""
        category, letter, word = yield
        if report.nodeid not in self._controller.nodeids:
            return category, letter, word
        if category == "passed":
            word = _NOT_SHOWN_AS_PASSED.get(str(dict(report.user_properties).get("status")), word)
        return category, "", word

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None]:
        """Print the matrix summary. If it shows every failure with its cause, leave out pytest's FAILURES section."""
        style = self._config.option.tbstyle
        if self._shows_every_failure(terminalreporter):
            self._config.option.tbstyle = "no"
        yield
        self._config.option.tbstyle = style
        if self._recorder.opened:
            folder = self._recorder.folder
            here = self._config.invocation_params.dir
            shown = folder.relative_to(here) if folder.is_relative_to(here) else folder
            self._screen.show(terminal.summary(self._recorder.results, shown, shown / PAGE, self._ending.changes))

    def _shows_every_failure(self, terminalreporter: Any) -> bool:
        """False if a test that is not a case failed, or if a case failed without a stored result."""
        reports = [*terminalreporter.stats.get("failed", ()), *terminalreporter.stats.get("error", ())]
        recorded = sum(case.outcome in ("failed", "error") for case in self._recorder.results.cases)
        return len(reports) <= recorded and all(report.nodeid in self._controller.nodeids for report in reports)
