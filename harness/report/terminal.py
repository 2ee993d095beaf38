"""Prints a run in the terminal: a line for each case, then each matrix's grid, then each failure.

A case is one test: one combination of a matrix's values. A grid is the table of a matrix's cases. Notes are caveats
beside a status, such as `flaky`. `changes` are those since the baseline, which is an earlier run's results.

Everything is built as rich's `Text`, so that brackets in an engine's output are never read as rich's markup.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from harness.report import marks
from harness.report.content.grid import layout
from harness.report.content.speed import SpeedComparison
from harness.report.text import count, one_line, plain
from harness.results.diff import Change
from harness.results.faults import why
from harness.results.reading import is_red
from harness.results.record import CaseResult, MatrixInfo, Results

MAX_ROWS = 60
"""The most rows of a grid, and the most changes, timed cases or groups of failures, that are printed."""
MAX_LISTED = 20
"""The same limit for the shorter lists, such as the cases of one group of failures."""
# The keys are the colour names of `marks.tone`. `known` is a failure that the matrix expects, and `bad` any other.
_STYLES = {"supported": "green", "fallback": "yellow", "rejected": "cyan", "known": "magenta", "bad": "bold red"}
_STYLES |= {"unverified": "blue", "blocked": "red"}
# GitHub's runner takes `::` after any indentation for a workflow command, and `##[` anywhere in a line.
_COMMAND = re.compile(r"^(?:[^\S\n]|\x1b\[[\d;]*m)*(?=::)|##(?=\[)", re.MULTILINE)


def escape_ci_commands(text: str) -> str:
    """Return the text with a backslash inserted into anything that a CI service would run as a command."""
    return _COMMAND.sub(r"\g<0>\\", text)


def printable(text: str) -> str:
    """Return the text without anything that a terminal or a CI service would take as a command."""
    return escape_ci_commands(plain(text))


def seconds(elapsed: float) -> str:
    return f"{elapsed:.1f}s" if elapsed < 60 else f"{int(elapsed // 60)}m{int(elapsed % 60):02}s"


def _status(case: CaseResult, width: int = 0) -> Text:
    word = f"{marks.symbol(case)} {marks.word(case):<{width}}"
    return Text(word, _STYLES.get(marks.tone(case), "dim"))


def _notes(case: CaseResult) -> Text:
    notes = marks.caveats(case)
    return Text(f" ({', '.join(notes)})" if notes else "", "italic")


def running(name: str, phase: str) -> Text:
    return Text(f"  {f'running: {phase}':<21}  {one_line(name)}", "dim")


def problem(text: str) -> Text:
    return Text(plain(text), "bold red")


def line(case: CaseResult, kept: bool) -> Text:
    """Return the line of a finished case. `kept` says that a resumed run took it from the earlier results."""
    time = "kept" if kept else seconds(case.duration)
    return Text.assemble(_status(case, 13), (f" {time:>7}  ", "dim"), one_line(case.name), _notes(case))


def summary(results: Results, folder: Path, page: Path, changes: Sequence[Change]) -> RenderableType:
    """Return what is printed at the end of a run. `folder` has the logs, and `page` is the HTML report."""
    by_matrix: dict[str, list[CaseResult]] = defaultdict(list)
    for case in results.cases:
        by_matrix[case.matrix].append(case)
    parts: list[RenderableType] = []
    for name, cases in by_matrix.items():
        parts += _matrix(name, cases, results.matrices.get(name))
    parts += _speeds(SpeedComparison(results))
    parts += _failures([case for case in results.cases if is_red(case)], folder)  # Red cases fail the run.
    if changes:
        parts += [Text(), Text("Changes since the baseline", "bold")]
        parts += [Text(f"  {one_line(c.describe())}", "red" if c.regression else "") for c in changes[:MAX_ROWS]]
        parts += _more(len(changes) - MAX_ROWS)
    parts += [problem(f"\n{text}") for text in results.problems]
    parts += [Text(f"\n{plain(note)}", "yellow") for note in results.notes]
    totals = ", ".join(f"{n:,} {marks.WORDS[status]}" for status, n in marks.count_statuses(results.cases).items())
    return Group(*parts, Text(f"\n{totals or 'no cases'}"), Text.assemble("Report: ", (plain(str(page)), "bold")))


def _more(number: int) -> list[Text]:
    return [Text(f"  and {number:,} more, in the report", "dim")] if number > 0 else []


def _matrix(name: str, cases: list[CaseResult], info: MatrixInfo | None) -> Iterator[RenderableType]:
    description = f"  {one_line(info.description)}" if info and info.description else ""
    yield Text.assemble("\n", (one_line(name), "bold"), (description, "dim"))
    if info and info.coverage:
        yield Text(f"  {one_line(info.coverage)}")
    # A device on which every case was skipped gets no column. The reasons below the grid cover it.
    active = {case.device for case in cases if case.status != "skipped"}
    if shown := [case for case in cases if case.device in active and case.left_out != "sample"]:
        yield from _grid(shown, info)
    reasons = Counter((case.status, case.reason or "") for case in cases if case.status in ("skipped", "not_run"))
    for (status, reason), number in reasons.most_common(MAX_LISTED):
        yield Text(f"  {marks.SYMBOLS[status]} {number:,} {marks.WORDS[status]}: {one_line(reason)}", "dim")


def _grid(cases: list[CaseResult], info: MatrixInfo | None) -> Iterator[RenderableType]:
    grid = layout(cases, info)
    if grid.constant_axes:
        yield Text("  " + one_line(", ".join(f"{axis}={label}" for axis, label in grid.constant_axes.items())), "dim")
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 2))
    for heading in (*grid.row_axes, *map(grid.heading, grid.columns)):
        table.add_column(Text(one_line(heading)), overflow="fold", no_wrap=False)
    for row in grid.rows[:MAX_ROWS]:
        cells = [Text("\n").join(map(_cell, cell)) for cell in row.cells]
        table.add_row(*(Text(one_line(label, 60)) for label in row.labels), *cells)
    yield table
    yield from _more(len(grid.rows) - MAX_ROWS)


def _cell(case: CaseResult) -> Text:
    details = filter(None, [*marks.ran_instead(case), marks.not_proven(case)])
    return Text.assemble(_status(case), _notes(case), *(Text(f"\n  {one_line(each, 60)}", "dim") for each in details))


def _speeds(speeds: SpeedComparison) -> Iterator[Text]:
    if speeds.timed:
        yield Text("\nSpeed", "bold")
    for each in list(speeds.timed.values())[:MAX_ROWS]:
        yield Text(f"  {one_line(each.case.name)}")
        yield Text("    " + ", ".join(f"{name} {text}" for name, text in each.figures().items() if text))
        yield from (Text(f"    {remark}", "yellow") for remark in each.remarks)
    yield from _more(len(speeds.timed) - MAX_ROWS)
    for fastest in speeds.fastest()[:MAX_LISTED]:
        yield Text(f"  The fastest correct setting on {one_line(fastest.where)}", "bold")
        yield Text(f"    {one_line(fastest.best.case.name)}: {fastest.claim()}")


def _failures(cases: list[CaseResult], folder: Path) -> Iterator[Text]:
    """List the failed cases. Those that failed for the same reason are listed together, under that reason."""
    groups: dict[str, list[CaseResult]] = defaultdict(list)
    for case in cases:
        groups[case.reason or why(case)].append(case)
    for reason, group in list(groups.items())[:MAX_ROWS]:
        first = group[0]
        title = one_line(first.name) if len(group) == 1 else count(len(group), "case")
        yield Text.assemble("\n", _status(first), "  ", (title, "bold"), _notes(first))
        phase = f" [{first.cause.phase}]" if first.cause else ""
        yield Text(f"    cause: {one_line(reason.removeprefix(f'{first.status}: '), 1000)}{phase}")
        for case in group[:MAX_LISTED]:
            if len(group) > 1:
                yield Text(f"  {one_line(case.name)}")
            if case.log:
                yield Text(f"    log:   {plain(str(folder / case.log))}", "dim")
            if case.rerun and (case.log or case is first):
                yield Text(f"    rerun: {plain(case.rerun)}", "dim")
        yield from _more(len(group) - MAX_LISTED)
    yield from _more(len(groups) - MAX_ROWS)
