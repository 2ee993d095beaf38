"""Prints the progress of a run of matrices on pytest's terminal, also while pytest is capturing output.

A case is one test: one combination of a matrix's values. It goes through phases, such as fetching the model and
building the engine.
"""

from __future__ import annotations

import contextlib
import os
import sys
from typing import Any

import pytest
from rich.console import Console, RenderableType
from rich.text import Text

from harness.masking.output import masked_stream
from harness.report import terminal
from harness.report.live import RunningCases
from harness.report.text import plain
from harness.results.record import CaseResult


class Screen:
    """Shows a line for each finished case, and the phase of each running one.

    On a terminal the phases are a live view that redraws itself. In a log, each new phase is a line of its own.
    `worker` is always an xdist worker's id, or empty without xdist.
    """

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._reporter: Any = None
        self._cleanup = contextlib.ExitStack()
        self._live: RunningCases | None = None
        self._current: dict[str, tuple[str, str]] = {}
        """For each xdist worker, the name of its running case and that case's phase."""

    def attach(self) -> None:
        """Call this at the start of the session, when pytest's terminal reporter exists."""
        self._reporter = self._config.pluginmanager.get_plugin("terminalreporter")
        if self._reporter and self._config.option.markexpr == "matrix":
            self._reporter.showfspath = False
        if self._reporter and sys.stdout.isatty():
            # pytest redirects standard output while a case runs, so the live view needs its own copy of it.
            file = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding=sys.stdout.encoding, errors="replace")
            self._cleanup.enter_context(file)
            self._cleanup.enter_context(masked_stream(file))
            self._live = RunningCases(Console(file=file, no_color=not self._reporter.hasmarkup))

    def phase(self, worker: str, case: str, phase: str) -> None:
        before, self._current[worker] = self._current.get(worker), (case, phase)
        if self._live:
            if not before or before[0] != case:
                with self._uncaptured():
                    self._reporter.ensure_newline()
            self._live.update(worker, case, phase)
        elif before != (case, phase) and self._config.option.verbose >= 0:
            self.show(terminal.running(case, phase))

    def problem(self, text: str) -> None:
        self.show(terminal.problem(text))

    def idle(self, worker: str) -> None:
        self._current.pop(worker, None)
        if self._live:
            self._live.remove(worker)

    def finished(self, worker: str, case: CaseResult, kept: bool) -> None:
        """Print a case's result. `kept` says that a resumed run took it from the stored results."""
        self.idle(worker)
        if case.status not in ("skipped", "not_run") and self._config.option.verbose >= -1:
            self.show(terminal.line(case, kept))

    def show(self, renderable: RenderableType) -> None:
        if not self._reporter:
            return
        with self._uncaptured():
            self._reporter.ensure_newline()
            # In a log, lines are not wrapped, so that a search finds them whole.
            width = self._live.console.width if self._live else 400
            console = Console(width=width, force_terminal=self._reporter.hasmarkup, color_system="standard")
            with console.capture() as capture:
                console.print(renderable, soft_wrap=True)
            text = capture.get() if self._reporter.hasmarkup else plain(capture.get())
            text = terminal.escape_ci_commands("".join(f"{line.rstrip()}\n" for line in text.splitlines()))
            if self._live:
                self._live.console.print(Text.from_ansi(text.removesuffix("\n")), soft_wrap=True)
            else:
                self._reporter.write(text, flush=True)

    def close(self) -> None:
        for worker in list(self._current):
            self.idle(worker)
        self._config.add_cleanup(self._cleanup.close)  # The run's summary is still to be printed.

    def _uncaptured(self) -> contextlib.AbstractContextManager[object]:
        capture: Any = self._config.pluginmanager.get_plugin("capturemanager")
        return capture.global_and_fixture_disabled() if capture else contextlib.nullcontext()
