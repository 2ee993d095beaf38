"""Sums up the cases (tests) in one cell of a support table. An `Entry` is a case's result in a report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from harness.report import marks
from harness.report.content.report import Entry
from harness.results.reading import DisplayStatus, display_status

# A cell shows the symbol of its first status in this order. The last three say nothing against a feature.
WORST_FIRST: tuple[DisplayStatus, ...] = (
    "wrong_output",
    "crashed",
    "timeout",
    "out_of_memory",
    "leaked",
    "rejected",
    "fallback",
    "unverified",
    "supported",
    "blocked",
    "not_run",
    "skipped",
)
MOST_LABELS = 3
"""A cell names the labels that set some of its cases apart only if there are no more than this."""


class Member(NamedTuple):
    """One case of a cell."""

    entry: Entry
    unproven: str
    """Why it cannot show that the row's subject works, even if it passed. Usually empty."""

    @property
    def status(self) -> DisplayStatus:
        status = display_status(self.entry.case)
        return "unverified" if status == "supported" and self.unproven else status


class Count(NamedTuple):
    """The cases of a cell that have one status."""

    status: DisplayStatus
    words: str
    """Such as `2 crashed`, or `crashed` in a cell of one case."""
    detail: str
    """Such as `ran cudagraph NONE`."""
    notes: list[str]
    """Their marks, such as `flaky in 1`."""


@dataclass(frozen=True)
class SupportCell:
    key: str
    """Names the cell in a link. It is the same on every night."""
    name: str
    """Its row, column and device, in words."""
    members: Sequence[Member]

    @property
    def status(self) -> DisplayStatus:
        """The worst status. So a cell with a failed or unverified case has no ✓."""
        return min((member.status for member in self.members), key=WORST_FIRST.index)

    @property
    def tone(self) -> str:
        """The colour, as a key of `marks.TONES`. It is red if any of the cases is."""
        tones = {marks.tone(member.entry.case) for member in self.members}
        if "bad" in tones:
            return "bad"
        return self.status if self.status in marks.TONES else "known"

    def counts(self) -> list[Count]:
        """Return a count for each status, the worst first."""
        by_status: dict[DisplayStatus, list[Member]] = {status: [] for status in WORST_FIRST}
        for member in self.members:
            by_status[member.status].append(member)
        counts = []
        for status, members in by_status.items():
            if members:
                words = f"{len(members):,} {marks.WORDS[status]}" if len(self.members) > 1 else marks.WORDS[status]
                detail = ", ".join(_details(status, members, _better(status, by_status)))
                noted = Counter(note for member in members for note in member.entry.notes)
                notes = [note if n == len(members) else f"{note} in {n:,}" for note, n in noted.items()]
                counts.append(Count(status, words, detail, notes))
        return counts


def _better(status: DisplayStatus, by_status: dict[DisplayStatus, list[Member]]) -> list[Member]:
    """Return the cases that gave right output and did better than those with this status."""
    working: tuple[DisplayStatus, ...] = ("fallback", "unverified", "supported")
    better = working[working.index(status) + 1 :] if status in working else working
    return [member for other in better for member in by_status[other]]


def _details(status: DisplayStatus, members: list[Member], better: list[Member]) -> Iterator[str]:
    if instead := dict.fromkeys(what for member in members for what in marks.ran_instead(member.entry.case)):
        yield f"ran {', '.join(instead)}"
    if status == "unverified":
        yield from dict.fromkeys(member.unproven for member in members if member.unproven)
    if better and (labels := _own_labels(members, better)):
        yield f"only with {labels}"


def _own_labels(members: list[Member], others: list[Member]) -> str:
    """Return labels of one axis that all of `members` have and none of `others` has, such as `dtype float16`."""
    for axis in members[0].entry.case.axes:
        labels = dict.fromkeys(member.entry.case.axes.get(axis, "") for member in members)
        if all(labels) and len(labels) <= MOST_LABELS:
            # A case of another matrix may have the same value without an axis for it.
            theirs = {other.entry.case.axes.get(axis) for other in others}
            if None not in theirs and theirs.isdisjoint(labels):
                return f"{axis} {' or '.join(labels)}"
    return ""
