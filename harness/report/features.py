"""Engine cases as a table of feature by graph mode for each device, for any format."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from harness.matrix.schema.workloads import BUILT_IN
from harness.matrix.vocabulary import AUTO, CUDAGRAPH_MODES, WORKING, Status
from harness.report.digest import Digest, Entry
from harness.results.record import CaseResult

_ROW_ORDER = (*BUILT_IN, "serving")
_COLUMN_ORDER = (*CUDAGRAPH_MODES, AUTO)
# A status that is no verdict says nothing against a feature, so it leads only a cell that has no verdict.
_WORST_FIRST: tuple[Status, ...] = (
    "wrong_output",
    "crashed",
    "timeout",
    "out_of_memory",
    "leaked",
    "rejected",
    "fallback",
    "supported",
    "blocked",
    "not_run",
    "skipped",
)

Cell = dict[Status, list[Entry]]
"""The cases of one feature and mode by status, the worst first. Empty if there are none."""


class Feature(NamedTuple):
    workload: str
    served: bool
    """Whether it went through the OpenAI server."""


@dataclass(frozen=True)
class FeatureTable:
    """All text is as the results gave it, so escape it for the format."""

    device: str
    lane: str
    modes: list[str]
    """The graph modes that were asked for."""
    rows: dict[Feature, list[Cell]]
    """With one cell for each of `modes`."""


def tables(digest: Digest) -> list[FeatureTable]:
    """One for each lane that tried an engine, if the night names some workload other than `text`."""
    lanes = [
        [entry for case in lane.cases if _is_engine_case(_described(entry := digest.entries[id(case)]))]
        for lane in digest.lanes.shown
    ]
    # A matrix for every device skips most of them, and a vendor has nothing to publish about those.
    lanes = [entries for entries in lanes if any(entry.case.status != "skipped" for entry in entries)]
    cases = [_described(entry) for entries in lanes for entry in entries]
    workloads = _Workloads(cases)
    if all(workloads.named(case) <= {"text"} for case in cases):
        return []
    return [_table(entries, workloads) for entries in lanes]


class _Workloads:
    """Says which rows a case counts in. It is never in doubt for a case that worked."""

    def __init__(self, cases: Sequence[CaseResult]) -> None:
        self._ran = {name for case in cases for name in case.workloads}
        # A mapping axis named `workload` has variants for labels. A result shows that only by working without one.
        self._with_variants = {
            case.matrix
            for case in cases
            if case.status in WORKING and "workload" in case.axes and case.axes["workload"] not in case.workloads
        }

    def named(self, case: CaseResult) -> set[str]:
        """Those that the result itself names. A label alone never makes a cell green."""
        label = case.axes.get("workload")
        if label and case.status not in WORKING and (case.matrix not in self._with_variants or label in self._ran):
            return {*case.workloads, label}
        return set(case.workloads)

    def counted(self, case: CaseResult) -> set[str]:
        """Those, and the ones that it did not get to finish."""
        unfinished = case.evidence.get("workloads_unfinished")
        meant = set(map(str, unfinished)) if isinstance(unfinished, list) else set()
        # `text` is the default workload.
        return self.named(case) | meant or {"text"}


def _table(entries: Sequence[Entry], workloads: _Workloads) -> FeatureTable:
    found: dict[tuple[Feature, str], list[Entry]] = defaultdict(list)
    for entry in entries:
        case = _described(entry)
        for name in workloads.counted(case):
            found[Feature(name, _is_served(case)), _mode(case)].append(entry)
    modes = sorted({mode for _, mode in found}, key=lambda mode: _rank(mode, _COLUMN_ORDER))
    features = sorted({one for one, _ in found}, key=lambda one: (one.served, _rank(one.workload, _ROW_ORDER)))
    rows = {feature: [_cell(found[feature, mode]) for mode in modes] for feature in features}
    return FeatureTable(entries[0].case.device, entries[0].lane, modes, rows)


def _cell(entries: Iterable[Entry]) -> Cell:
    cell: Cell = {}
    for entry in sorted(entries, key=lambda entry: _WORST_FIRST.index(entry.case.status)):
        cell.setdefault(entry.case.status, []).append(entry)
    return cell


def _rank(name: str, order: Sequence[str]) -> tuple[int, str]:
    return (order.index(name) if name in order else len(order)), name


def _described(entry: Entry) -> CaseResult:
    """The result that says what the case is. The stand-in for a missing one has only its axes."""
    return entry.change.case if entry.change and entry.missing else entry.case


def _is_engine_case(case: CaseResult) -> bool:
    return case.stage == "generate" and not case.contract


def _is_served(case: CaseResult) -> bool:
    return (case.evidence.get("entrypoint") or case.axes.get("entrypoint")) == "server"


def _mode(case: CaseResult) -> str:
    # `requested` comes first, because engine arguments and variants can set the mode without the axis.
    return str(case.requested.get("cudagraph_mode") or case.axes.get("cudagraph_mode") or AUTO)
