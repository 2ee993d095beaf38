"""Shows the cases that are running on a terminal, with their phase and elapsed time.

A case is one test of a matrix. A phase is a part of its work, such as building the engine. A worker is a pytest-xdist
process, which runs one case at a time.
"""

from __future__ import annotations

import time

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from harness.report.terminal import seconds
from harness.report.text import one_line


class RunningCases:
    """A line for each busy worker, redrawn in place twice a second. The lines vanish when no case is running."""

    def __init__(self, console: Console) -> None:
        self.console = console
        self._cases: dict[str, tuple[str, str, float]] = {}
        """For each worker: the name of its case, the phase, and the monotonic time when the case began."""
        self._live: Live | None = None

    def update(self, worker: str, case: str, phase: str) -> None:
        """Show that a worker's case has entered a phase. The elapsed time restarts only for a new case."""
        earlier = self._cases.get(worker)
        self._cases[worker] = case, phase, earlier[2] if earlier and earlier[0] == case else time.monotonic()
        if self._live is None:
            self._live = Live(
                console=self.console,
                get_renderable=self._render,
                refresh_per_second=2,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start(refresh=True)

    def remove(self, worker: str) -> None:
        """Remove a worker's line, if it has one."""
        self._cases.pop(worker, None)
        if self._live and not self._cases:
            self._live.stop()
            self._live = None

    def _render(self) -> Group:
        lines = [
            Text.assemble(
                (f"▸ {phase:<13}", "cyan"),
                (f" {seconds(time.monotonic() - since):>7}  ", "dim"),
                one_line(case),
                no_wrap=True,
                overflow="ellipsis",
            )
            for case, phase, since in list(self._cases.values())
        ]
        return Group(*lines)
