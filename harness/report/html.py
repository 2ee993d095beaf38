"""The report as one self-contained page."""

from __future__ import annotations

from collections.abc import Sequence

import jinja2

from harness.report import marks
from harness.report.grid import layout
from harness.results.record import Results


def render(runs: Sequence[Results], baseline: Results | None = None) -> str:
    """The page for these runs."""
    grids = [
        (name, layout([case for case in run.cases if case.matrix == name], info))
        for run in runs
        for name, info in run.matrices.items()
    ]
    templates = jinja2.Environment(loader=jinja2.PackageLoader("harness.report", "page"), autoescape=True)
    return templates.get_template("page.html").render(grids=grids, marks=marks)
