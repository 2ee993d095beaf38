"""Groups failures by their cause, and finds what each group has in common."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from harness.report.marks import why
from harness.report.text import one_line
from harness.results.reading import INCIDENTAL, is_red
from harness.results.record import CaseResult


@dataclass(frozen=True)
class Group:
    cases: list[CaseResult]
    shared: dict[str, str]
    """The labels that all of them have, on axes where their matrices have others too."""

    @property
    def known(self) -> bool:
        return not is_red(self.cases[0])

    def notes(self) -> list[str]:
        """The marks that the group's one status must carry."""
        holds = {"known failure": self.known, "simulated": all(case.simulated for case in self.cases)}
        return [note for note, held in holds.items() if held]

    def pattern(self) -> str:
        """Such as `all 12 have cudagraph_mode=FULL and dtype=float16`. Empty for a single case."""
        if len(self.cases) < 2 or not self.shared:
            return ""
        *first, last = (f"{axis}={label}" for axis, label in self.shared.items())
        subject = "both" if len(self.cases) == 2 else f"all {len(self.cases):,}"
        return f"{subject} have " + (f"{', '.join(first)} and {last}" if first else last)


def group(cases: Sequence[CaseResult]) -> list[Group]:
    """The failures among `cases`, the known ones last and otherwise the largest group first."""
    labels: dict[tuple[str, str], set[str]] = defaultdict(set)
    alike: dict[tuple[object, ...], list[CaseResult]] = defaultdict(list)
    for case in cases:
        for axis, label in case.axes.items():
            labels[case.matrix, axis].add(label)
        if is_red(case) or case.outcome == "xfailed":
            alike[case.status, is_red(case), _signature(case)].append(case)
    groups = []
    for members in alike.values():
        matrices = {case.matrix for case in members}
        shared = {
            axis: label
            for axis, label in members[0].axes.items()
            if all(case.axes.get(axis) == label for case in members)
            and any(len(labels[matrix, axis]) > 1 for matrix in matrices)
        }
        groups.append(Group(members, shared))
    return sorted(groups, key=lambda group: (group.known, -len(group.cases)))


def _signature(case: CaseResult) -> object:
    if case.status == "wrong_output" and case.judgement and case.judgement.wrong_steps:
        return tuple(case.judgement.wrong_steps)
    return INCIDENTAL.sub("#", one_line(why(case)))
