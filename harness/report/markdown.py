"""Writes a report as Markdown: a summary for a CI job, and a support table for a vendor's documentation.

A grid is the table of one matrix, and a cell is the place of one case (test) in it. The verdict is the report's
headline. A runner is one CI machine. A night is the merged results of one round of CI runs. Notes are caveats beside a
status, such as `flaky`. A case is cut off if the run ended while it was running.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from harness.report import marks
from harness.report.content import support
from harness.report.content.causes import FailureGroup
from harness.report.content.report import Entry, MatrixTable, Report
from harness.report.content.support.cell import SupportCell
from harness.report.content.support.table import SupportRow
from harness.report.text import count, format_time, one_line
from harness.results.diff import Change
from harness.results.faults import why
from harness.results.reading import display_status
from harness.results.record import CaseResult

MAX_LISTED = 25
"""A list of problems, changes or failures shows at most this many rows."""
SUMMARY_BYTES = 900_000
"""GitHub drops a job summary of over 1 MiB."""

# Matches Markdown's punctuation, and whatever would start a list, a link, an emoji or a template tag.
# An underscore within a word is not markup, and is left alone.
_MARKUP = re.compile(
    r"[\\`*\[\]<>|&~#!$@{}]|(?<![^\W_])_|_(?![^\W_])|:(?=//|[\w+-]+:)|(?<=www)\.|^[-+=]|(?<=\d)[.)](?= |$)", re.I
)


def escape(text: str, limit: int = 300) -> str:
    """Return the text on one line, with nothing that Markdown would interpret.

    It uses character references such as `&#42;`, because dialects differ in what a backslash escapes.
    """
    return _MARKUP.sub(lambda match: f"&#{ord(match[0])};", one_line(text, limit))


def summary(report: Report) -> str:
    """Return `summary.md`: the verdict, the changes, the failures, and as many grids as fit."""
    verdict = report.verdict
    paragraphs = [f"## {verdict.symbol} {verdict.headline}", verdict.detail]
    paragraphs.append(" · ".join(f"{marks.SYMBOLS[s]} {n:,} {marks.WORDS[s]}" for s, n in report.counts.items()))
    by_device = report.failures_by_device.items()
    paragraphs.append("\n".join(f"- **{escape(where)}**: {failures}" for where, failures in by_device))
    paragraphs += [_problems(verdict.problems[:MAX_LISTED]), _and_others(len(verdict.problems))]
    if report.baseline:
        lead = "Compared with" if report.changes else "No case changed since"
        paragraphs.append(f"{lead} {format_time(report.baseline.started)}.")
    for title, changes in report.sections().items():
        paragraphs.append(f"### {title} ({len(changes):,})")
        paragraphs += _listing(["Case", "Before", "Now", "Why"], [_change_row(change) for change in changes])
    for runner in report.runners:
        if runner.differences:
            paragraphs.append(f"Environment of {escape(runner.name)}: {_differences(runner.differences)}")
    if report.groups:
        paragraphs.append(f"### Failures by cause ({len(report.groups):,})")
        headings = ["Status", "Cases", "Cause", "Where", *(["Since"] if len(report.nights) > 1 else [])]
        paragraphs += _listing(headings, [_group_row(report, group)[: len(headings)] for group in report.groups])
    if cut_off := report.cut_off():
        paragraphs.append(f"### {report.cut_off_title} ({len(cut_off):,})")
        paragraphs += _listing(["Case", "How far", "Why"], list(map(_cut_off_row, cut_off)))
    room = SUMMARY_BYTES - len(_joined(paragraphs).encode())
    for table in report.tables:
        grid = _joined(_matrix(report, table))
        if len(grid.encode()) > room:
            grid = f"The grid of {escape(table.name)} is too large to show here. It is in the HTML report."
        room -= len(grid.encode())
        paragraphs.append(grid.rstrip())
    return _joined(paragraphs)


def support_table(report: Report) -> str:
    """Return `support.md`: the support tables, every grid, what they were measured on, and a legend."""
    paragraphs = ["## vLLM compatibility", f"Measured by vllm-matrix on {format_time(report.tonight.started)}."]
    paragraphs.append(_problems(report.verdict.problems))
    if sections := support.sections(report):
        paragraphs.append(f"{support.COLUMNS} The grids below these tables show each case.")
    for section in sections:
        paragraphs += _support_section(section)
    for table in report.tables:
        paragraphs += _matrix(report, table)
    paragraphs.append("### Measured on")
    for runner in report.runners:
        facts = (f"{key} {value}" for key, value in runner.facts.items() if value and _is_public(key))
        paragraphs.append(f"- **{escape(runner.name)}**: {escape(', '.join(facts), 2000)}")
    statuses = {display_status(entry.case) for entry in report.entries.values()} | {*support.statuses(sections)}
    notes = {note for entry in report.entries.values() for note in entry.notes}
    legend = [f"- {marks.SYMBOLS[s]} {marks.WORDS[s]}: {text}" for s, text in marks.MEANINGS.items() if s in statuses]
    legend += [f"- *{note}*: {text}" for note, text in marks.NOTES.items() if note in notes]
    return _joined([*paragraphs, "### Legend", "\n".join([*legend, "- An empty cell was not tested."])])


def _is_public(fact: str) -> bool:
    """Whether a fact about a runner is fit to publish. A name that starts with `$` is an environment variable."""
    return fact not in ("host", "all packages") and not fact.startswith("$")


def _support_section(section: support.SupportSection) -> Iterator[str]:
    topic = section.topic
    yield f"### {topic.title}"
    yield topic.introduction
    for table in section.tables:
        yield f"#### {escape(table.name)}"
        yield " ".join(f"{fact}: {escape(value)}." for fact, value in table.facts.items())
        headings = [topic.row_heading, *table.rows[0].facts, *map(escape, table.modes)]
        rows = []
        for group, members in table.groups().items():
            rows += [[f"**{escape(group)}**", *[""] * (len(headings) - 1)]] if group else []
            rows += map(_support_row, members)
        yield _table(headings, rows)


def _support_row(row: SupportRow) -> list[str]:
    name = ", ".join(map(escape, filter(None, (row.subject.title, row.subject.detail))))
    facts = (escape(value or "") for value in row.facts.values())
    return [name, *facts, *(_support_cell(cell) if cell else "" for cell in row.cells)]


def _support_cell(cell: SupportCell) -> str:
    counts = (
        each.words + (f": {escape(each.detail)}" if each.detail else "") + _notes(each.notes) for each in cell.counts()
    )
    return f"{marks.SYMBOLS[cell.status]} {'; '.join(counts)}"


def _matrix(report: Report, table: MatrixTable) -> Iterator[str]:
    grid = table.grid
    yield f"### {escape(table.name)}"
    if table.info:
        yield escape(table.info.description or "", 2000)
        yield escape(f"Sampled: {table.info.coverage}" if table.info.coverage else "")
    if grid.constant_axes:
        yield escape(
            "Every case has " + ", ".join(f"{axis}={label}" for axis, label in grid.constant_axes.items()), 2000
        )
    rows = (
        [*map(escape, row.labels), *("; ".join(_cell(report.entries[id(case)]) for case in cell) for cell in row.cells)]
        for row in grid.rows
    )
    yield _table([*map(escape, grid.row_axes), *(escape(grid.heading(column)) for column in grid.columns)], rows)


def _cell(entry: Entry) -> str:
    case = entry.case
    text = f"{marks.symbol(case)} {marks.word(case)}"
    if display_status(case) == "unverified":
        text += f": {escape(', '.join(case.unverified))}"
    if instead := marks.ran_instead(case):
        text += f": ran {escape(', '.join(instead))}"
    return text + _notes(entry.notes)


def _notes(notes: list[str]) -> str:
    return f" (*{', '.join(notes)}*)" if notes else ""


def _change_row(change: Change) -> list[str]:
    sides = [
        marks.word(case) + _notes(marks.caveats(case)) if case else status
        for status, case in zip(change.statuses(), (change.old, change.new), strict=True)
    ]
    if causes := change.causes():
        reason = f"{escape(causes[1])} (*was* {escape(causes[0])})"
    else:
        reason = escape(why(change.new)) if change.new else ""
    remarks = [reason, *(escape(str(each)) for each in change.slower), escape(change.compared_with())]
    return [_where(change.case, change.runner), *sides, "; ".join(filter(None, remarks))]


def _group_row(report: Report, group: FailureGroup) -> list[str]:
    first = group.cases[0]
    status = marks.word(first) + (f" ({', '.join(group.notes())})" if group.notes() else "")
    where = "; ".join(group.explanation()) or first.name
    starts = dict.fromkeys(
        escape(start.since) + (f" ({_differences(start.changes)})" if start.changes else "")
        for start, _ in report.failure_starts(group)
    )
    return [status, f"{len(group.cases):,}", escape(why(first)), escape(where), "; ".join(starts)]


def _differences(differences: Iterable[str]) -> str:
    """Each is limited by itself, so that a long one cannot push another out."""
    return ", ".join(escape(difference, 2000) for difference in differences)


def _cut_off_row(entry: Entry) -> list[str]:
    return [_where(entry.case, entry.runner), escape(marks.how_far(entry.case)), escape(why(entry.case))]


def _where(case: CaseResult, runner: str | None) -> str:
    return escape(case.name + (f" on {runner}" if runner else ""))


def _problems(problems: list[str]) -> str:
    return "\n".join(f"- **{escape(problem, 2000)}**" for problem in problems)


def _listing(headings: list[str], rows: list[list[str]]) -> list[str]:
    return [_table(headings, rows[:MAX_LISTED]), _and_others(len(rows))]


def _and_others(number: int) -> str:
    return f"And {count(number - MAX_LISTED, 'other')}." if number > MAX_LISTED else ""


def _table(headings: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows))


def _joined(paragraphs: Iterable[str]) -> str:
    return "\n\n".join(filter(None, paragraphs)) + "\n"
