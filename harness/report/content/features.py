"""Builds a support table for each device: a row for each workload, and a column for each graph mode.

A workload is a set of requests that tests one feature, and a graph mode is a value of vLLM's `cudagraph_mode`. A case
is one test of a matrix, and an `Entry` is its result in a report. A setup is the runner (CI machine), hardware and
software versions that a case ran on.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from harness.matrix.schema.workloads import BUILT_IN
from harness.matrix.vocabulary import AUTO, CUDAGRAPH_MODES, WORKING
from harness.report.content.report import Entry, Report
from harness.results.reading import DisplayStatus, display_status
from harness.results.record import CaseResult

_ROW_ORDER = tuple(BUILT_IN)
_COLUMN_ORDER = (*CUDAGRAPH_MODES, AUTO)
# A cell shows the symbol of its first status in this order. The last three say nothing against a feature.
_WORST_FIRST: tuple[DisplayStatus, ...] = (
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

Cell = dict[DisplayStatus, list[Entry]]
"""The cases of one feature and mode by status, the worst first. Empty if there are none."""


class FeatureRow(NamedTuple):
    workload: str
    served: bool
    """Whether it went through the OpenAI server."""


@dataclass(frozen=True)
class FeatureTable:
    """The table of one device on one setup."""

    device: str
    setup_name: str
    modes: list[str]
    """The graph modes that were asked for."""
    rows: dict[FeatureRow, list[Cell]]
    """With one cell for each of `modes`."""


def tables(report: Report) -> list[FeatureTable]:
    """Return a table for each device and setup that tried an engine, or none if all ran only the `text` workload."""
    groups = [
        [entry for case in group.cases if _is_engine_case(_described(entry := report.entries[id(case)]))]
        for group in report.setups.shown
    ]
    # A matrix for every device skips most of them, and a vendor has nothing to publish about those.
    groups = [entries for entries in groups if any(entry.case.status != "skipped" for entry in entries)]
    cases = [_described(entry) for entries in groups for entry in entries]
    workloads = _WorkloadFinder(cases)
    if all(workloads.named(case) <= {"text"} for case in cases):
        return []
    return [_table(entries, workloads) for entries in groups]


def workloads_of(entries: Sequence[Entry]) -> list[list[str]]:
    """Return the workloads in whose rows each entry counts. A case that builds no engine has none."""
    cases = list(map(_described, entries))
    workloads = _WorkloadFinder(list(filter(_is_engine_case, cases)))
    return [sorted(workloads.counted(case)) if _is_engine_case(case) else [] for case in cases]


class _WorkloadFinder:
    """Finds the rows that a case belongs in. A case that worked lists its workloads, but one that failed may not."""

    def __init__(self, cases: Sequence[CaseResult]) -> None:
        self._ran = {name for case in cases for name in case.workloads}
        # An axis named `workload` may be a mapping from labels that the user chose to groups of settings (variants).
        # Such labels are not the names of workloads.
        # The only sign of that in the results is a case that worked without running the workload of its label.
        self._with_variants = {
            case.matrix
            for case in cases
            if case.status in WORKING and "workload" in case.axes and case.axes["workload"] not in case.workloads
        }

    def named(self, case: CaseResult) -> set[str]:
        """Return the workloads that the case ran. If it did not work, add the one that its `workload` axis names."""
        label = case.axes.get("workload")
        if label and case.status not in WORKING and (case.matrix not in self._with_variants or label in self._ran):
            return {*case.workloads, label}
        return set(case.workloads)

    def counted(self, case: CaseResult) -> set[str]:
        """Return the workloads of `named`, and those that the case did not finish."""
        unfinished = case.evidence.get("workloads_unfinished")
        unfinished_names = set(map(str, unfinished)) if isinstance(unfinished, list) else set()
        # `text` is the default workload.
        return self.named(case) | unfinished_names or {"text"}


def _table(entries: Sequence[Entry], workloads: _WorkloadFinder) -> FeatureTable:
    found: dict[tuple[FeatureRow, str], list[Entry]] = defaultdict(list)
    for entry in entries:
        case = _described(entry)
        for name in workloads.counted(case):
            found[FeatureRow(name, _is_served(case)), _mode(case)].append(entry)
    modes = sorted({mode for _, mode in found}, key=lambda mode: _rank(mode, _COLUMN_ORDER))
    features = sorted({one for one, _ in found}, key=lambda one: (one.served, _rank(one.workload, _ROW_ORDER)))
    rows = {feature: [_cell(found[feature, mode]) for mode in modes] for feature in features}
    return FeatureTable(entries[0].case.device, entries[0].setup_name, modes, rows)


def _cell(entries: Iterable[Entry]) -> Cell:
    cell: Cell = {}
    for entry in sorted(entries, key=lambda entry: _WORST_FIRST.index(display_status(entry.case))):
        cell.setdefault(display_status(entry.case), []).append(entry)
    return cell


def _rank(name: str, order: Sequence[str]) -> tuple[int, str]:
    return (order.index(name) if name in order else len(order)), name


def _described(entry: Entry) -> CaseResult:
    """Return the result that describes the case.

    A case is missing if only earlier results have it. Its entry then has a placeholder without details, so the earlier
    result is returned.
    """
    return entry.change.case if entry.change and entry.missing else entry.case


def _is_engine_case(case: CaseResult) -> bool:
    """Whether the case builds an engine. The others only resolve vLLM's configuration or call a function."""
    return case.stage == "generate" and not case.contract


def _is_served(case: CaseResult) -> bool:
    # `evidence` is what the harness recorded about the run. A case that never ran has only its axes.
    return (case.evidence.get("entrypoint") or case.axes.get("entrypoint")) == "server"


def _mode(case: CaseResult) -> str:
    # `requested` comes first, because engine arguments and variants can set the mode without the axis.
    return str(case.requested.get("cudagraph_mode") or case.axes.get("cudagraph_mode") or AUTO)
