"""The report as CSV: one row for every result of every night."""

from __future__ import annotations

import csv
import io
from collections.abc import Sequence

from harness.matrix.vocabulary import MODE_AXES
from harness.report import marks
from harness.report.digest import moment
from harness.report.text import one_line
from harness.results.reading import Setups
from harness.results.record import Results

_COLUMNS = [
    *("night", "matrix", "id", "device", "status", "outcome", "marks", "runner", "hardware", "versions", "model"),
    *(f"{side}_{axis}" for axis in MODE_AXES for side in ("requested", "effective")),
    *("fallbacks", "cause", "phase", "reason", "seconds"),
]


def sheet(nights: Sequence[Results]) -> str:
    axes = dict.fromkeys(axis for night in nights for case in night.cases for axis in case.axes if axis != "device")
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_inert, [*_COLUMNS, *(f"axis_{axis}" for axis in axes)]))
    for night in nights:
        setup_of, started = Setups(night), moment(night.started)
        for case in night.cases:
            setup, cause = setup_of(case), case.cause
            row = [
                *(started, case.matrix, case.id, case.device, case.status, case.outcome, "; ".join(marks.notes(case))),
                *(setup.runner, "; ".join(setup.hardware), "; ".join(map(" ".join, setup.versions)), case.model),
                *(side.get(axis) for axis in MODE_AXES for side in (case.requested, case.effective)),
                *("; ".join(case.fallbacks), cause and marks.why(case), cause and cause.phase, case.reason),
                f"{case.duration:.1f}",
                *map(case.axes.get, axes),
            ]
            writer.writerow(map(_inert, row))
    return text.getvalue()


def _inert(value: object) -> str:
    """A spreadsheet takes a cell that starts with an apostrophe for text, never for a formula."""
    text = "" if value is None else one_line(str(value), 2000)
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
