"""The support table of features: a row for each workload, and another if it ran through the server.

A workload is a set of requests that tests one feature. A case is one test of a matrix, and an `Entry` is its result in
a report. A miniature is a small model with random weights.
"""

from __future__ import annotations

from collections.abc import Sequence

from harness.matrix.schema.workloads import BUILT_IN
from harness.matrix.vocabulary import WORKING
from harness.report.content.report import Entry
from harness.report.content.support.models import is_miniature
from harness.report.content.support.topic import Subject, Topic, described, is_engine_case
from harness.results.record import CaseResult

_RANKS = {name: rank for rank, name in enumerate(BUILT_IN)}
_TITLES = {
    "text": "Text generation",
    "traffic": "Many overlapping requests",
    "sampling": "Sampling parameters",
    "structured_output": "Structured output",
    "lora": "LoRA adapters",
    "pooling": "Embeddings and scores",
    "image": "Image input",
    "audio": "Audio input",
    "tools": "Tool calling",
    "reasoning": "Reasoning output",
    "prompt_embeds": "Prompt embeddings",
    "kv_offload": "KV cache offloading",
    "kv_transfer": "KV cache transfer",
    "sleep": "Sleep mode",
    "speed": "Timed generation",
    "serving": "Chat, streaming and aborts",
    "checks": "Custom checks",
}
"""What a customer calls each feature. Any other workload is shown by its name."""
_PLAIN_USE = {"text", "traffic", "pooling", "image", "audio"}
"""The workloads that only put a model to its ordinary use."""


def topic(cases: Sequence[CaseResult]) -> Topic | None:
    """Returns None if all cases ran only the `text` workload."""
    workloads = _WorkloadFinder(cases)

    def tests_only_the_model(case: CaseResult) -> bool:
        # A matrix of architectures has hundreds of such cases. One rare architecture must not speak for a feature.
        return is_miniature(case) and "workload" not in case.axes and workloads.counted(case) <= _PLAIN_USE

    def subjects_of(case: CaseResult) -> list[Subject]:
        names = set() if tests_only_the_model(case) else workloads.counted(case)
        return [_subject(name, _is_served(case)) for name in names]

    if all(workloads.named(case) <= {"text"} or tests_only_the_model(case) for case in cases):
        return None
    left_out = "Cases that test only a miniature model are in the table of models."
    introduction = left_out if any(map(tests_only_the_model, cases)) else ""
    return Topic("features", "Features by graph mode", "Feature", introduction, subjects_of)


def workloads_of(entries: Sequence[Entry]) -> list[list[str]]:
    """Return the workloads that each entry ran or should have run. A case that builds no engine has none."""
    cases = list(map(described, entries))
    workloads = _WorkloadFinder(list(filter(is_engine_case, cases)))
    return [sorted(workloads.counted(case)) if is_engine_case(case) else [] for case in cases]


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


def _subject(workload: str, served: bool) -> Subject:
    rank = served, _RANKS.get(workload, len(_RANKS))
    return Subject(rank, "", _TITLES.get(workload, workload), "through the OpenAI server" if served else "")


def _is_served(case: CaseResult) -> bool:
    # `evidence` is what the harness recorded about the run. A case that never ran has only its axes.
    return (case.evidence.get("entrypoint") or case.axes.get("entrypoint")) == "server"
