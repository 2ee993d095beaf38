"""Renders a report as one HTML page, with its styles, scripts and data inside it.

A grid is the table of one matrix, and a cell is the place of one case (test) in it. A label is the name of one value on
an axis. A night is the merged results of one round of CI runs. A tone is the name of a status's colour.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

import jinja2

from harness.report import marks, text
from harness.report.content import speed, support, timeline
from harness.report.content.report import REGRESSIONS, TITLES, Entry, Report
from harness.report.content.support.table import common_facts, count_rows
from harness.report.labels import breakable, phone_headings, widths, wrappable
from harness.report.payload import payload
from harness.results.faults import why
from harness.results.merge import merge, nights
from harness.results.record import Results

STRIP_NIGHTS = 14
"""How many nights the strip of colours under a cell shows."""
LARGE_PAGE_CELLS = 600
"""With more cells than this, the browser lays out only what is on the screen."""
BLOCK_CELLS = 60
"""A large grid is laid out in blocks of about this many cells."""


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the garbage collector. Each full collection visits every case, which makes a large report slow."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@collector_paused()
def render(runs: Sequence[Results], baseline: Results | None = None) -> str:
    """Return the page for the last night among `runs`, compared with `baseline` or else with the nights before."""
    return page(Report([night[0] if len(night) == 1 else merge(night) for night in nights(runs)], baseline))


@collector_paused()
def page(report: Report) -> str:
    cells = (cell for table in report.tables for row in table.grid.rows for cell in row.cells)
    entries = [report.entries[id(case)] for cell in cells for case in cell]
    labels: dict[str, dict[str, None]] = {}
    for entry in entries:
        for axis, label in entry.case.axes.items():
            labels.setdefault(axis, {})[label] = None
    support_sections = support.sections(report)
    return _template().render(
        report=report,
        payload=payload(report, entries, support_sections),
        support=support_sections,
        labels=labels,
        counts=marks.count_statuses(entry.case for entry in entries),
        large=len(entries) > LARGE_PAGE_CELLS,
        notes={note for entry in entries for note in entry.notes},
        nights=report.night_names(),
        most_cases=max(night.tones.total() for night in report.nights),
        plot=[night.tones for night in report.nights],
    )


def _strip(entry: Entry) -> list[tuple[str, int]]:
    """Return the case's colours on the latest nights, each with the number of nights that it lasted."""
    tones = (result.tone if result else "not_run" for result in entry.history[-STRIP_NIGHTS:])
    return [(tone, len(list(same))) for tone, same in itertools.groupby(tones)]


def _trend_line(entry: Entry, timed: speed.TimedCase) -> dict[str, str] | None:
    """Return a line of decode throughput by night, in a box of 100 by 20. The bottom of the box is zero."""
    nights = timeline.trend(entry.history, timed.speed)
    measured = {night: value for night, value in enumerate(nights) if value}
    if len(measured) < 2:
        return None
    spacing, top = 100 / (len(nights) - 1), max(measured.values())
    points = " ".join(f"{night * spacing:.0f},{20 - 20 * value / top:.1f}" for night, value in measured.items())
    return {"points": points, "label": ", ".join(map(speed.rate, measured.values()))}


def _asset(name: str) -> str:
    # importlib.resources would ask pytest's import hook, which may find a user's own package that is named `harness`.
    return (Path(__file__).with_name("page") / name).read_text(encoding="utf-8")


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: text.plain(value) if type(value) is str else value,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        "fragment": lambda anchor: "#" + quote(anchor, safe="/:=@+"),
        "sentence": lambda words: words[:1].upper() + words[1:],
        "line": text.one_line,
        "breakable": breakable,
        "time": text.format_time,
        "number": "{:,}".format,
    }
    environment.globals |= {"asset": _asset, "count": text.count, "marks": marks, "strip": _strip, "why": why}
    environment.globals |= {"label_widths": widths, "phone_headings": phone_headings, "wrappable": wrappable}
    environment.globals |= {"SUPPORT_COLUMNS": support.COLUMNS, "support_statuses": support.statuses}
    environment.globals |= {"common_facts": common_facts, "count_rows": count_rows}
    environment.globals |= {"trend_line": _trend_line, "BLOCK_CELLS": BLOCK_CELLS}
    # `QUIET` has the titles of the lists of changes that start with all their rows hidden.
    environment.globals |= {"REGRESSIONS": REGRESSIONS, "QUIET": (TITLES["new"], TITLES["left_out"])}
    return environment.get_template("page.html")
