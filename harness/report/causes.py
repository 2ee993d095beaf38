"""Groups failures by their cause, and finds what each group has in common."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from harness.results.faults import signature
from harness.results.reading import Setups, is_red
from harness.results.record import CaseResult

MAX_ALTERNATIVES = 3
"""A group that spreads over more labels of an axis is not said to share that axis."""
_RUNNER = "runner"

Shared = dict[str, tuple[str, ...]]
"""For each axis, the labels that every case has one of."""


@dataclass(frozen=True)
class Group:
    key: str
    """Names the cause in a link. It is the same on every night."""
    cases: list[CaseResult]
    shared: Shared
    """Only the axes on which other cases were tried with other labels."""
    tried: int
    """How many cases of the group's matrices were tried with the shared labels, its own among them."""

    @property
    def known(self) -> bool:
        return not is_red(self.cases[0])

    def notes(self) -> list[str]:
        """The marks that the group's one status must carry."""
        holds = {"known failure": self.known, "simulated": all(case.simulated for case in self.cases)}
        return [note for note, held in holds.items() if held]

    def pattern(self) -> str:
        """Such as `all 12 have backend=FA2 or FA3 and dtype=float16`. Empty for a single case."""
        if len(self.cases) < 2:
            return ""
        if not self.shared:
            return "no axis value sets them apart"
        *first, last = (f"{axis}={' or '.join(labels)}" for axis, labels in self.shared.items())
        subject = "both" if len(self.cases) == 2 else f"all {len(self.cases):,}"
        return f"{subject} have " + (f"{', '.join(first)} and {last}" if first else last)

    def reach(self) -> str:
        """Such as `12 of the 40 such cases fail this way`, which says how far the pattern explains the failure."""
        if len(self.cases) < 2:
            return ""
        if self.shared and self.tried == len(self.cases):
            return "every such case fails this way"
        cases = "such cases" if self.shared else "cases tried"
        return f"{len(self.cases):,} of the {self.tried:,} {cases} fail this way"


def group(cases: Sequence[CaseResult], setup_of: Setups) -> list[Group]:
    """The failures among `cases`, the known ones last and otherwise the largest group first."""
    tried = [case for case in cases if was_tried(case) or is_red(case)]
    alike: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for number, case in enumerate(tried):
        if is_red(case) or case.outcome == "xfailed":
            alike[case.status, is_red(case), signature(case)].append(number)
    labels = _Labels(tried, setup_of)
    groups = [
        Group(_key(cause), [tried[number] for number in members], *labels.shared_by(members))
        for cause, members in alike.items()
    ]
    return sorted(groups, key=lambda group: (group.known, -len(group.cases)))


def was_tried(case: CaseResult) -> bool:
    return case.status not in ("skipped", "not_run")


def _key(cause: tuple[object, ...]) -> str:
    return hashlib.sha256(ascii(cause).encode()).hexdigest()[:10]


class _Labels:
    """Which cases have each label, by their numbers. The runner counts as an axis."""

    def __init__(self, cases: Sequence[CaseResult], setup_of: Setups) -> None:
        self._matrices = [case.matrix for case in cases]
        self._axes = [case.axes | _runner_label(case, setup_of) for case in cases]
        self._in_matrix: dict[str, set[int]] = defaultdict(set)
        self._having: dict[tuple[str, str], set[int]] = defaultdict(set)
        for number, axes in enumerate(self._axes):
            self._in_matrix[self._matrices[number]].add(number)
            for label in axes.items():
                self._having[label].add(number)

    def shared_by(self, members: list[int]) -> tuple[Shared, int]:
        """The labels that set these cases apart, and how many cases have them."""
        if len(members) < 2:
            return {}, 1
        used = {axis: self._used(axis, members) for axis in self._axes[members[0]]}
        scope = _union([self._in_matrix[matrix] for matrix in {self._matrices[number] for number in members}])
        peers, shared = scope, {}
        for axis in sorted(filter(used.get, used), key=lambda axis: len(used[axis])):
            having = _union([self._having[axis, label] for label in used[axis]])
            # A label that the others imply may still be the culprit. A runner or a choice of labels must add something.
            others = scope if len(used[axis]) == 1 and axis != _RUNNER else peers
            if not others <= having:
                peers, shared[axis] = peers & having, used[axis]
        return {axis: shared[axis] for axis in used if axis in shared}, len(peers)

    def _used(self, axis: str, members: list[int]) -> tuple[str, ...]:
        """The group's labels on an axis. Empty if they are too many to be a pattern, or a case lacks the axis."""
        if not all(axis in self._axes[number] for number in members):
            return ()
        labels = tuple(dict.fromkeys(self._axes[number][axis] for number in members))
        return labels if len(labels) <= min(MAX_ALTERNATIVES, len(members) // 2) else ()


def _runner_label(case: CaseResult, setup_of: Setups) -> dict[str, str]:
    runner = setup_of(case).runner
    return {_RUNNER: runner} if runner and _RUNNER not in case.axes else {}


def _union(sets: list[set[int]]) -> set[int]:
    return sets[0] if len(sets) == 1 else set().union(*sets)
