"""Builds the support tables, which a vendor publishes. `support.md` and the page both show them.

A topic is one kind of table, and says which rows a case (one test) counts in. `features`, `kv_cache`, `parallelism` and
`models` each have one, and `topic` has what they share. `table` lays out one topic for one device, with a column for
each graph mode. `cell` sums up the cases of one row and column.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from harness.report import marks
from harness.report.content.report import Report
from harness.report.content.support import features, kv_cache, models, parallelism
from harness.report.content.support.cell import SupportCell
from harness.report.content.support.table import SupportTable, build_table
from harness.report.content.support.topic import Topic, described, is_engine_case
from harness.results.reading import DisplayStatus

# The table of models is last, because it may be many times as long as the others.
_TOPICS = (features.topic, kv_cache.topic, parallelism.topic, models.topic)
COLUMNS = (
    "Each column is the graph mode (vLLM's cudagraph_mode) that was asked for: NONE uses no graphs, and auto leaves "
    "the choice to vLLM. A cell has a tick only if every case that was tested ran as asked and gave the right "
    "output. A cell of several cases counts them, the worst first."
)
"""How to read any of the tables."""


@dataclass(frozen=True)
class SupportSection:
    topic: Topic
    tables: list[SupportTable]
    """One for each device, or for each of its setups if it ran on several kinds of hardware or versions."""

    def cells(self) -> Iterator[SupportCell]:
        return (cell for table in self.tables for row in table.rows for cell in row.cells if cell)


def sections(report: Report) -> list[SupportSection]:
    """Return the tables of each topic that has any."""
    groups = [
        [entry for case in group.cases if is_engine_case(described(entry := report.entries[id(case)]))]
        for group in report.setups.shown
    ]
    # A matrix for every device skips most of them, and a vendor has nothing to publish about those.
    groups = [entries for entries in groups if any(entry.case.status != "skipped" for entry in entries)]
    cases = [described(entry) for entries in groups for entry in entries]
    topics = filter(None, (topic(cases) for topic in _TOPICS))
    found = (SupportSection(topic, [*filter(None, (build_table(topic, one) for one in groups))]) for topic in topics)
    return [section for section in found if section.tables]


def statuses(shown: list[SupportSection]) -> list[DisplayStatus]:
    """Return the statuses that the tables show, in the order of a legend."""
    found = {member.status for section in shown for cell in section.cells() for member in cell.members}
    return [status for status in marks.MEANINGS if status in found]
