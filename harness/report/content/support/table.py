"""Lays out the support table of one topic for one device: a row for each subject, and a column for each graph mode.

A topic is one kind of table, such as that of features. A graph mode is a value of vLLM's `cudagraph_mode`. A case is
one test of a matrix, and an `Entry` is its result in a report. A fact is something that limits what a row speaks for,
such as its attention backend or the size at which it was tested.
"""

from __future__ import annotations

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from harness.matrix.vocabulary import AUTO, CUDAGRAPH_MODES, WORKING
from harness.report.content.report import Entry
from harness.report.content.support.cell import WORST_FIRST, Member, SupportCell
from harness.report.content.support.topic import Setting, Subject, Topic, asked_for, described, nested, value_of
from harness.report.text import count
from harness.results.reading import DisplayStatus
from harness.results.record import CaseResult

LONG_TABLE_ROWS = 16
_SIZE = "Size tested"
_MODES = (*CUDAGRAPH_MODES, AUTO)
# A requested backend keeps its name, because presets such as FA2 and FA3 both run as FLASH_ATTN.
_BACKEND = Setting("backend", "Attention backend", lambda case: asked_for(case, "backend") or value_of(case, "backend"))

_Values = tuple[str | None, ...]
"""One for each of a table's settings. None means unknown."""


@dataclass(frozen=True)
class SupportRow:
    subject: Subject
    facts: dict[str, str | None]
    """The facts in which the table's rows differ, by name. A value may be empty, or None if it is unknown."""
    cells: list[SupportCell | None]
    """One for each of the table's `modes`, and None where there is no case."""

    @property
    def status(self) -> DisplayStatus:
        """The worst status of its cells. It is `supported` only if they all are, so a mode with no verdict shows."""
        others = (cell.status for cell in self.cells if cell and cell.status != "supported")
        return min(others, key=WORST_FIRST.index, default="supported")


@dataclass(frozen=True)
class SupportTable:
    """All text is as the results gave it, so escape it for the format."""

    name: str
    """The device, and what tells this table from the device's others."""
    facts: dict[str, str]
    """The facts that hold for all rows."""
    modes: list[str]
    """The graph modes that were asked for."""
    rows: list[SupportRow]
    is_long: bool
    """Whether it lists so many models that the page folds its groups."""

    def groups(self) -> dict[str, list[SupportRow]]:
        """Return the rows under their headings. A table without headings has one group, whose name is empty."""
        groups: dict[str, list[SupportRow]] = defaultdict(list)
        for row in self.rows:
            groups[row.subject.group].append(row)
        return groups


def common_facts(rows: Sequence[SupportRow]) -> dict[str, str]:
    """Return the facts on which these rows agree, so that a group of rows can state them once."""
    return {fact: value for fact, value in _shared([row.facts for row in rows]).items() if value}


def count_rows(rows: Iterable[SupportRow]) -> dict[DisplayStatus, int]:
    """Return how many rows have each status as their worst, the worst first."""
    counts = Counter(row.status for row in rows)
    return {status: counts[status] for status in WORST_FIRST if counts[status]}


def build_table(topic: Topic, entries: Sequence[Entry]) -> SupportTable | None:
    """Return the table for the entries of one device, or None if it has nothing but skipped cases of the topic."""
    settings = (*topic.settings, _BACKEND)
    found = _sorted_into_rows(topic, settings, entries)
    everyone = [member for members in found.values() for member in members]
    if all(member.status == "skipped" for member in everyone):
        return None
    name = " · ".join(filter(None, (entries[0].case.device, entries[0].setup_name)))
    asked = {_mode(member) for member in everyone}
    modes = [mode for mode in _MODES if mode in asked] + sorted(asked.difference(_MODES))

    facts_by_row = {row: _facts(settings, row[1], members) for row, members in found.items()}
    shared = _shared(list(facts_by_row.values()))
    is_long = topic.may_be_long and len(found) > LONG_TABLE_ROWS
    if is_long and _SIZE not in shared:
        shared["Smallest size tested"] = _size(everyone) or ""
    rows = []
    for (subject, values), members in found.items():
        facts = {fact: value for fact, value in facts_by_row[subject, values].items() if fact not in shared}
        row_name = [subject.title, subject.detail, *(value for value in values if value not in shared.values())]
        row_id = topic.key, name, subject.title, subject.detail, values
        cells = [_cell(row_id, [*row_name, mode, name], mode, members) for mode in modes]
        rows.append(SupportRow(subject, facts, cells))
    stated = {fact: value for fact, value in ({"Hardware": _hardware(entries)} | shared).items() if value}
    return SupportTable(name, stated, modes, rows, is_long)


def _sorted_into_rows(
    topic: Topic, settings: Sequence[Setting], entries: Sequence[Entry]
) -> dict[tuple[Subject, _Values], list[Member]]:
    """Return the cases of each row, with the rows in order.

    A case that failed early does not know what vLLM would have chosen for a setting. It must still count against its
    row, so it takes the value from the cases that asked for the same, if they agree.
    """
    by_request: dict[tuple[Subject, _Values], list[tuple[Member, _Values]]] = defaultdict(list)
    for entry in entries:
        case = described(entry)
        if subjects := topic.subjects_of(case):
            request = tuple(asked_for(case, setting.key) for setting in settings)
            values = tuple(setting.read(case) for setting in settings)
            for subject in subjects:
                by_request[subject, request].append((Member(entry, subject.unproven), values))
    rows: dict[tuple[Subject, _Values], list[Member]] = defaultdict(list)
    for (subject, _), members in by_request.items():
        agreed = [_only(column) for column in zip(*(values for _, values in members), strict=True)]
        for member, values in members:
            # A case that worked never borrows a value, or its ✓ would speak for something that it did not show.
            if member.entry.case.status not in WORKING:
                values = tuple(other if own is None else own for own, other in zip(values, agreed, strict=True))
            rows[subject, values].append(member)
    return dict(sorted(rows.items(), key=lambda row: (row[0][0], [value or "" for value in row[0][1]])))


def _only(values: Iterable[str | None]) -> str | None:
    """Return the one value that is known, or None if there are none or several."""
    known = {value for value in values if value is not None}
    return known.pop() if len(known) == 1 else None


def _facts(settings: Sequence[Setting], values: _Values, members: list[Member]) -> dict[str, str | None]:
    """Return a row's facts. One is None if it is unknown and the row has no working case that it would qualify."""
    works = any(member.entry.case.status in WORKING for member in members)
    facts = {
        setting.name: setting.if_unknown if value is None and works else value
        for setting, value in zip(settings, values, strict=True)
    }
    return facts | {_SIZE: _size(members)}


def _shared(rows: list[dict[str, str | None]]) -> dict[str, str]:
    """Return the facts on which no two rows disagree."""
    known = {fact: {row[fact] for row in rows} - {None} for fact in rows[0]}
    return {fact: _only(values) or "" for fact, values in known.items() if len(values) < 2}


def _size(members: Iterable[Member]) -> str | None:
    """Say what size every supported case reached. Returns None if no case is supported."""
    supported = [member.entry.case for member in members if member.status == "supported"]
    if not supported:
        return None
    context, batch, step = (_least(supported, measure) for measure in ("context", "batch", "step_tokens"))
    phrases = (
        context and f"{count(context, 'token')} of context",
        batch and f"{count(batch, 'request')} at once",
        step and f"{count(step, 'token')} in a step",
    )
    return ", ".join(phrase for phrase in phrases if phrase) or "not recorded"


def _least(cases: Iterable[CaseResult], measure: str) -> int:
    """Return the least that the cases reached, or 0 if any of them did not record it."""
    reached = (nested(case.evidence, "reached", measure) for case in cases)
    return min(value if isinstance(value, int) else 0 for value in reached)


def _hardware(entries: Sequence[Entry]) -> str:
    if any(entry.case.simulated for entry in entries):
        return "none, the device is simulated"
    return ", ".join(dict.fromkeys(name for entry in entries for name in entry.setup.hardware))


def _cell(row_id: object, words: list[str | None], mode: str, members: list[Member]) -> SupportCell | None:
    own = [member for member in members if _mode(member) == mode]
    key = hashlib.sha256(ascii((row_id, mode)).encode()).hexdigest()[:12]
    return SupportCell(key, " · ".join(filter(None, words)), own) if own else None


def _mode(member: Member) -> str:
    # `requested` comes first, because engine arguments and variants can set the mode without the axis.
    case = described(member.entry)
    return str(case.requested.get("cudagraph_mode") or case.axes.get("cudagraph_mode") or AUTO)
