"""Writes results as CSV, with one row for every result of every night.

A night is the merged results of one round of CI runs. A case is one test of a matrix, and its setup is the runner (CI
machine), hardware and versions that it ran on. `requested` is what the case asked for, `effective` is what vLLM really
ran, and `fallbacks` lists the differences. `times_eager` is the decode throughput as a multiple of eager mode's.
"""

from __future__ import annotations

import csv
import functools
import io
from collections.abc import Iterable, Iterator

from harness.matrix.vocabulary import MODE_AXES
from harness.report import marks
from harness.report.content.speed import SpeedComparison
from harness.report.text import format_time, one_line
from harness.results.faults import why
from harness.results.reading import Setups, display_status
from harness.results.record import Results

_COLUMNS = [
    *("night", "matrix", "id", "device", "status", "outcome", "marks", "runner", "hardware", "versions", "model"),
    *(f"{side}_{axis}" for axis in MODE_AXES for side in ("requested", "effective")),
    *("fallbacks", "cause", "phase", "reason", "seconds"),
]
_SPEED_FIGURES = ("decode_tokens_per_s", "prefill_tokens_per_s", "first_token_s", "startup_s", "peak_memory_bytes")


class Spreadsheet:
    """Collects the rows of one night after another, so that the nights themselves need not be kept."""

    def __init__(self) -> None:
        self._rows: list[tuple[list[str], dict[str, str], list[str]]] = []
        """Each row's values before the axes, its axes, and its values after them. A later night may add an axis."""
        self._axes: dict[str, dict[str, str]] = {}
        self._text = functools.lru_cache(maxsize=None, typed=True)(_as_text)  # Most values occur in many rows.

    def collecting(self, nights: Iterable[Results]) -> Iterator[Results]:
        """Pass the nights on, and add the rows of each."""
        for night in nights:
            self.add(night)
            yield night

    def csv(self) -> str:
        axes = dict.fromkeys(axis for labels in self._axes.values() for axis in labels if axis != "device")
        text = io.StringIO()
        writer = csv.writer(text)
        headings = [*_COLUMNS, *(f"axis_{axis}" for axis in axes), *_SPEED_FIGURES, "times_eager", "speed_remarks"]
        writer.writerow(map(_as_text, headings))
        for before, labels, after in self._rows:
            writer.writerow([*before, *(self._text(labels.get(axis)) for axis in axes), *after])
        return text.getvalue()

    def add(self, night: Results) -> None:
        setup_of, started, speeds = Setups(night), format_time(night.started), SpeedComparison(night)
        for case in night.cases:
            setup, cause, timed = setup_of(case), case.cause, speeds.timed.get(id(case))
            # A case is unverified if something that it requested was not proven. The `marks` column says so for every
            # such case, even if its status does too, so that one filter finds them all.
            caveats = dict.fromkeys([*marks.caveats(case), *(["unverified"] if case.unverified else [])])
            modes = (side.get(axis) for axis in MODE_AXES for side in (case.requested, case.effective))
            before = [
                *(started, case.matrix, case.id, case.device, display_status(case), case.outcome, "; ".join(caveats)),
                *(setup.runner, "; ".join(setup.hardware), "; ".join(map(" ".join, setup.versions)), case.model),
                *(None if mode is None else str(mode) for mode in modes),
                *("; ".join(case.fallbacks), cause and why(case), cause and cause.phase, case.reason),
                f"{case.duration:.1f}",
            ]
            after = [
                *(getattr(case.speed, figure, None) for figure in _SPEED_FIGURES),
                *(timed and timed.times_eager and f"{timed.times_eager:.3f}", timed and "; ".join(timed.remarks)),
            ]
            labels = self._axes.setdefault(str(case.axes), case.axes)  # All nights share one copy.
            self._rows.append(([*map(self._text, before)], labels, [*map(self._text, after)]))


def _as_text(value: object) -> str:
    """Return the value on one line. If a spreadsheet would run it as a formula, an apostrophe goes in front."""
    text = "" if value is None else one_line(str(value), 2000)
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
