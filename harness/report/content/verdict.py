"""Sums a night up in the line that its report opens with, such as `✗ 2 regressions, 1 other failed case`.

A night is the merged results of one round of CI runs. A runner is one CI machine. A case is one test of a matrix. It is
blocked if it could not be tested, and unverified if no fault was found but something that it requested was not proven.
`has_verdict` says that a case was really tested, and `is_red` that it fails the run.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from harness.report.text import count
from harness.results.diff import Change
from harness.results.reading import Setups, has_verdict, is_red, is_unverified, parts_of, was_cut_off
from harness.results.record import CaseResult, Results

_SYMBOLS = {"good": "✓", "unverified": "?", "open": "…", "bad": "✗"}


@dataclass(frozen=True)
class RunVerdict:
    tone: Literal["good", "unverified", "open", "bad"]
    """The colour. Only `bad` has failures. `open` means that the run is not over, or that it ran no case."""
    phrases: list[str]
    """The parts of the headline. No case is counted in two of them."""
    details: list[str]
    """The parts of the smaller line under the headline."""
    problems: list[str]
    """What went wrong apart from the cases."""

    @property
    def passed(self) -> bool:
        """Whether the run finished with no failure. Only `--matrix-strict` makes an unverified case a failure."""
        return self.tone in ("good", "unverified")

    @property
    def symbol(self) -> str:
        return _SYMBOLS[self.tone]

    @property
    def headline(self) -> str:
        return ", ".join(self.phrases)

    @property
    def detail(self) -> str:
        return " · ".join(self.details)


@dataclass(frozen=True)
class FailureCounts:
    """The counts of what makes a night fail. They overlap: a regression is usually a failed or blocked case too."""

    regressions: int
    failed: int
    blocked: int
    runners_missing: int
    failed_regressions: int
    """How many of the regressions are in `failed` too."""
    blocked_regressions: int
    """How many of the regressions are in `blocked` too."""

    @classmethod
    def of(cls, cases: Sequence[CaseResult], changes: Sequence[Change], runners_missing: int = 0) -> FailureCounts:
        regressed = [change.new for change in changes if change.regression]
        failed, blocked = _failed_and_blocked(cases)
        overlaps = _failed_and_blocked(list(filter(None, regressed)))
        return cls(len(regressed), failed, blocked, runners_missing, *overlaps)

    def phrases(self) -> list[str]:
        """Return phrases that count each case once, such as `1 regression` and `4 other failed cases`."""
        return self._phrases(self.failed_regressions, self.blocked_regressions)

    def totals(self) -> str:
        """Return each full count, and then their overlap. Scripts read these words from `vllm-matrix report`."""
        both = self.failed_regressions + self.blocked_regressions
        return ", ".join(self._phrases(0, 0)) + (
            f"; {count(both, 'case is', 'cases are')} in two counts" if both else ""
        )

    def _phrases(self, failed_elsewhere: int, blocked_elsewhere: int) -> list[str]:
        return _counted(
            (self.regressions, "regression", ""),
            (self.failed - failed_elsewhere, "other failed case" if failed_elsewhere else "failed case", ""),
            (self.blocked - blocked_elsewhere, "other blocked case" if blocked_elsewhere else "blocked case", ""),
            (self.runners_missing, "runner missing", "runners missing"),
        )


def verdict(results: Results, changes: Sequence[Change]) -> RunVerdict:
    """Sum up the results, given their changes since the baseline (the earlier results that they are compared with)."""
    cases = results.cases
    ran = [case for case in cases if has_verdict(case)]
    failures = FailureCounts.of(cases, changes, len(results.missing_runners)).phrases()
    unfinished = sum(case.status == "not_run" and not case.left_out for case in cases)
    unfinished_runners = [part.runner for part in parts_of(results) if part.finished is None]
    problems = [f"Runner {runner} is missing: it never reported." for runner in results.missing_runners]
    problems += [
        f"{f'Runner {runner}' if runner else 'The run'} is still running, or was killed."
        for runner in unfinished_runners
    ]
    problems += results.problems
    unverified = sum(map(is_unverified, ran))
    details = _counted(
        (sum(case.outcome == "xfailed" for case in ran), "known failure", ""),
        (sum(map(was_cut_off, cases)), "cut off", "cut off"),
        (unverified, "unverified", "unverified"),
        (sum(case.flaky for case in ran), "flaky", "flaky"),
        (sum(case.contract or case.stage != "generate" for case in ran), "without an engine", "without an engine"),
    )
    details.insert(0, f"{len(ran):,} of {count(len(cases), 'case')} ran")
    if failures or results.problems:
        return RunVerdict("bad", failures or ["The run failed"], details, problems)
    if unfinished or unfinished_runners:
        headline = f"Not finished: {count(unfinished, 'case')} not run" if unfinished else "Not finished"
        return RunVerdict("open", [headline], details, problems)
    if not ran:
        return RunVerdict("open", ["No case ran"], details, problems)
    if unverified:
        phrases = _counted(
            (len(ran) - unverified, "case as expected", "cases as expected"),
            (unverified, "case unverified", "cases unverified"),
        )
        return RunVerdict("unverified", phrases, [each for each in details if "unverified" not in each], problems)
    return RunVerdict("good", [f"{count(len(ran), 'case')} as expected"], details, problems)


def failures_by_device(results: Results, changes: Sequence[Change]) -> dict[str, str]:
    """The failures of each device on each runner, such as `{"cuda on h100": "2 regressions"}`.

    Long lists are folded, so without this a device with many failures could hide one with few. It is empty if all cases
    ran in one place, since the headline then says the same.
    """
    setup_of = Setups(results)
    found: dict[tuple[str, str | None], tuple[list[CaseResult], list[Change]]] = defaultdict(lambda: ([], []))
    for case in results.cases:
        if case.status != "skipped":
            found[case.device, setup_of(case).runner][0].append(case)
    for change in changes:
        if change.regression:
            found[change.case.device, change.runner][1].append(change)
    return {
        f"{device} on {runner}" if runner else device: ", ".join(phrases)
        for (device, runner), (cases, regressions) in found.items()
        if len(found) > 1 and (phrases := FailureCounts.of(cases, regressions).phrases())
    }


def _failed_and_blocked(cases: Sequence[CaseResult]) -> tuple[int, int]:
    return sum(has_verdict(case) and is_red(case) for case in cases), sum(case.status == "blocked" for case in cases)


def _counted(*items: tuple[int, str, str]) -> list[str]:
    """Each item is a number with its singular and plural. Zeros are left out."""
    return [count(*item) for item in items if item[0]]
