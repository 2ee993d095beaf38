"""Cells that differ only in their workload, and so can use one engine."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from harness.child.fingerprint import digest
from harness.judging.findings import LOGGED
from harness.results.record import Attempt, CaseResult
from harness.run.planning.plan import Plan
from harness.run.recording.tries import Try

FOREIGN_ARGUMENTS = "arguments_of_other_workloads"
"""In a result's evidence."""


@dataclass
class Company:
    """The first cell runs all of the workloads, and the others find that very engine. So they must all ask alike."""

    workloads: list[str] = field(default_factory=list)
    """Only ever fewer: one that keeps the engine from a clean end leaves."""
    resolved_fallbacks: Collection[str] | None = None
    """Those that the configuration has with no workload's arguments. None until that has been tried."""
    failures: dict[str, Try] = field(default_factory=dict)
    """The try that each workload left over."""
    _blamed: list[str] = field(default_factory=list)

    def has(self, plan: Plan) -> bool:
        return len(self.workloads) > 1 and plan.settings.workload.run[0] in self.workloads

    def keep(self, names: Collection[str]) -> None:
        self.workloads = [name for name in self.workloads if name in names]

    def blame(self, names: Collection[str]) -> None:
        """For an engine that did not come to a clean end."""
        self._blamed = list(names)
        self.keep(set(self.workloads) - set(names))

    def first_try(self, plan: Plan, planned: CaseResult, together: Callable[[], Try]) -> Try | None:
        """`together` tries the case in this company, once more each time that another's workload has left it."""
        own = plan.settings.workload.run[0]
        while self.has(plan):
            self._blamed = []
            tried = together()
            if not self._blamed:
                return tried
            self.failures.update(dict.fromkeys(self._blamed, tried))
        if own not in self.failures:
            return None
        # It failed on an engine that another cell had built.
        failed = self.failures.pop(own)
        taken = {name: getattr(failed.record, name) for name in (*Attempt.model_fields, "outcome")}
        return Try(planned.model_copy(update=taken), failed.log)

    def vouches_for(self, record: CaseResult) -> bool:
        """Whether a result is the one that its cell would have got alone."""
        if record.status != "fallback":
            return record.status in ("supported", "skipped", "not_run")
        is_explained = set(record.fallbacks) <= set(self.resolved_fallbacks or ())
        is_expected = record.expected is not None and record.outcome == "passed"
        # The log is the whole engine's.
        is_logged = any(line.startswith(LOGGED) for line in record.fallbacks)
        return is_explained or is_expected or not (is_logged or FOREIGN_ARGUMENTS in record.evidence)


def companies(plans: Iterable[Plan]) -> dict[str, Company]:
    """By the name of each case that may have one."""
    by_key: dict[str, Company] = {}
    by_case = {}
    for plan in plans:
        case, settings = plan.case, plan.settings
        builds_once = settings.stage == "generate" and settings.compile_cache == "any"
        if builds_once and settings.workload.run == [case.axes.get("workload")]:
            axes = {**case.axes, "workload": None}
            key = digest([case.matrix.name, axes, plan.model, settings.model_dump(exclude={"workload": {"run"}})])
            company = by_case[case.name] = by_key.setdefault(key, Company())
            # `text` goes first, since it looks for faults of an engine's very first call.
            company.workloads = sorted([*company.workloads, *settings.workload.run], key=lambda name: name != "text")
    return by_case
