"""Groups failures by their cause, and finds the axis values that the cases of each group share.

A case is one test: one combination of a matrix's values. A label is the name of one value on an axis, such as
`float16`. A runner is one CI machine. A case is red if it fails the run. A known failure is one that the matrix
expects, and is not red.
"""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from harness.results.faults import signature
from harness.results.reading import Setups, is_red
from harness.results.record import CaseResult

MAX_ALTERNATIVES = 3
"""If a group's cases have more than this many labels on an axis, that axis does not explain the failure."""
_RUNNER = "runner"

Shared = dict[str, tuple[str, ...]]
"""Maps an axis to some of its labels. Every case of the group has one of them."""


@dataclass(frozen=True)
class FailureGroup:
    """Cases that failed with the same status and the same cause."""

    key: str
    """Names the cause in a link. It is the same in every report."""
    cases: list[CaseResult]
    shared: Shared
    """What sets these cases apart from the others that were tried."""
    tried: int
    """How many cases of the group's matrices were tried with the shared labels, including the group's own."""

    @property
    def known(self) -> bool:
        """Whether the matrix expects this failure."""
        return not is_red(self.cases[0])

    def notes(self) -> list[str]:
        """Return the caveats to show beside the group's status."""
        applies = {"known failure": self.known, "simulated": all(case.simulated for case in self.cases)}
        return [note for note, is_true in applies.items() if is_true]

    def explanation(self) -> list[str]:
        """Return clauses that say what the cases have in common, and how many such cases fail. Empty for one case.

        An example is `all 12 have backend=FA2 or FA3` and `12 of the 40 such cases fail this way`.
        """
        number = len(self.cases)
        if number < 2:
            return []
        subject = "both" if number == 2 else f"all {number:,}"
        if not self.shared and self.tried == number:
            return [f"{subject} cases fail this way"]
        if not self.shared:
            return ["they have no setting in common", f"{number:,} of the {self.tried:,} cases tried fail this way"]
        *first, last = (f"{axis}={' or '.join(labels)}" for axis, labels in self.shared.items())
        common = f"{subject} have " + (f"{', '.join(first)} and {last}" if first else last)
        if self.tried == number:
            return [common, "every such case fails this way"]
        return [common, f"{number:,} of the {self.tried:,} such cases fail this way"]


def group(cases: Sequence[CaseResult], setup_of: Setups) -> list[FailureGroup]:
    """Group the failures among `cases`. The largest group comes first, and known failures come last."""
    tried = [case for case in cases if was_tried(case) or is_red(case)]
    alike: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for number, case in enumerate(tried):
        if is_red(case) or case.outcome == "xfailed":
            # `signature` identifies the cause, and ignores details such as addresses that differ each time.
            alike[case.status, is_red(case), signature(case)].append(number)
    labels = _LabelIndex(tried, setup_of)
    groups = [
        FailureGroup(_key(cause), [tried[number] for number in members], *labels.shared_by(members))
        for cause, members in alike.items()
    ]
    return sorted(groups, key=lambda group: (group.known, -len(group.cases)))


def was_tried(case: CaseResult) -> bool:
    return case.status not in ("skipped", "not_run")


def _key(cause: tuple[object, ...]) -> str:
    return hashlib.sha256(ascii(cause).encode()).hexdigest()[:10]


class _LabelIndex:
    """Finds the cases that have a label. A case is named by its index in the list. The runner counts as an axis."""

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
        """Return the labels that set these cases apart, and how many cases in all have those labels."""
        if len(members) < 2:
            return {}, 1
        used = {axis: self._used(axis, members) for axis in self._axes[members[0]]}
        # `scope` is every case of the group's matrices. `peers` is those of them with all the labels found so far.
        scope = _union([self._in_matrix[matrix] for matrix in {self._matrices[number] for number in members}])
        peers, shared = scope, {}
        for axis in sorted(filter(used.get, used), key=lambda axis: len(used[axis])):
            having = _union([self._having[axis, label] for label in used[axis]])
            # A single label is reported even if the labels found so far imply it, since it may be the real cause.
            # A runner, or a choice of several labels, is reported only if it narrows the cases down further.
            others = scope if len(used[axis]) == 1 and axis != _RUNNER else peers
            if not others <= having:
                peers, shared[axis] = peers & having, used[axis]
        return {axis: shared[axis] for axis in used if axis in shared}, len(peers)

    def _used(self, axis: str, members: list[int]) -> tuple[str, ...]:
        """Return the group's labels on an axis, or none if they are too many for a pattern or a case lacks it."""
        if not all(axis in self._axes[number] for number in members):
            return ()
        labels = tuple(dict.fromkeys(self._axes[number][axis] for number in members))
        return labels if len(labels) <= min(MAX_ALTERNATIVES, len(members) // 2) else ()


def _runner_label(case: CaseResult, setup_of: Setups) -> dict[str, str]:
    runner = setup_of(case).runner
    return {_RUNNER: runner} if runner and _RUNNER not in case.axes else {}


def _union(sets: list[set[int]]) -> set[int]:
    return sets[0] if len(sets) == 1 else set().union(*sets)
