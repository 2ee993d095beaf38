"""The report as one self-contained page."""

from __future__ import annotations

import contextlib
import functools
import gc
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

import jinja2

from harness.report import marks, speed, text
from harness.report.digest import REGRESSIONS, TITLES, Digest, Entry, count_statuses, moment
from harness.report.grid import Grid
from harness.report.payload import payload
from harness.results.merge import merge, nights
from harness.results.record import Results

STRIP_NIGHTS = 14
LARGE = 600
"""With more cells than this, the browser lays out only what is on the screen."""
BLOCK_CELLS = 60
"""It does so in blocks of about this many."""
LABEL_CHARACTERS = 40
"""A longer label wraps."""


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Each full collection walks every case, so with them the time grows faster than the number of cases."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@_collector_paused()
def render(runs: Sequence[Results], baseline: Results | None = None) -> str:
    """The page for the last night among `runs`, against `baseline` or else the night before."""
    return page(Digest([night[0] if len(night) == 1 else merge(night) for night in nights(runs)], baseline))


@_collector_paused()
def page(digest: Digest) -> str:
    cells = (cell for table in digest.tables for row in table.grid.rows for cell in row.cells)
    entries = [digest.entries[id(case)] for cell in cells for case in cell]
    labels: dict[str, dict[str, None]] = {}
    for entry in entries:
        for axis, label in entry.case.axes.items():
            labels.setdefault(axis, {})[label] = None
    return _template().render(
        digest=digest,
        payload=payload(digest, entries),
        labels=labels,
        counts=count_statuses([entry.case for entry in entries]),
        large=len(entries) > LARGE,
        notes={note for entry in entries for note in entry.notes},
        nights=digest.night_names(),
        plot=[Counter(map(marks.tone, night.cases)) for night in digest.nights],
    )


def _strip(entry: Entry) -> list[tuple[str, int]]:
    """The latest nights' colours, each with how many nights it lasted."""
    tones = (marks.tone(case) if case else "not_run" for case in entry.history[-STRIP_NIGHTS:])
    return [(tone, len(list(same))) for tone, same in itertools.groupby(tones)]


def _trend_line(entry: Entry, timed: speed.Timed) -> dict[str, str] | None:
    """In a box of 100 by 20 whose bottom is zero, so that noise looks small."""
    nights = speed.trend(entry.history, timed.speed)
    known = {night: value for night, value in enumerate(nights) if value}
    if len(known) < 2:
        return None
    step, top = 100 / (len(nights) - 1), max(known.values())
    points = " ".join(f"{night * step:.0f},{20 - 20 * value / top:.1f}" for night, value in known.items())
    return {"points": points, "said": ", ".join(map(speed.rate, known.values()))}


def _label_widths(grid: Grid) -> list[int]:
    """For each axis down the side, in characters. Rows are laid out one by one, so they cannot find that out."""
    widths = (max(len(axis), *(len(row.labels[at]) for row in grid.rows)) for at, axis in enumerate(grid.row_axes))
    return [min(width, LABEL_CHARACTERS) for width in widths]


def _asset(name: str) -> str:
    # Not through importlib.resources: pytest's loader finds a package's files by its name, which a project may share.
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
        "moment": moment,
        "number": "{:,}".format,
    }
    environment.globals |= {"asset": _asset, "count": text.count, "marks": marks, "strip": _strip}
    environment.globals |= {"label_widths": _label_widths, "trend_line": _trend_line, "BLOCK_CELLS": BLOCK_CELLS}
    environment.globals |= {"REGRESSIONS": REGRESSIONS, "QUIET": (TITLES["new"], TITLES["left_out"])}
    return environment.get_template("page.html")
