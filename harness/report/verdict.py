"""The one line that a report opens with."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from harness.report.text import count
from harness.results.diff import Change
from harness.results.reading import has_verdict, is_red, parts_of, was_cut_off
from harness.results.record import CaseResult, Results

_SYMBOLS = {"good": "✓", "open": "…", "bad": "✗"}


@dataclass(frozen=True)
class Verdict:
    tone: Literal["good", "open", "bad"]
    """`open`: nothing failed, but the run is not over or ran nothing."""
    phrases: list[str]
    """The parts of the headline. No case counts in two of them."""
    details: list[str]
    problems: list[str]
    """What went wrong apart from the cases."""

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
class Faults:
    """What makes a night red, counted. A regression is mostly a failed or a blocked case as well."""

    regressions: int
    failed: int
    blocked: int
    runners_missing: int
    failed_regressions: int
    blocked_regressions: int

    @classmethod
    def of(cls, results: Results, changes: Sequence[Change]) -> Faults:
        regressed = [change.new for change in changes if change.regression]
        failed, blocked = _failed_and_blocked(results.cases)
        overlaps = _failed_and_blocked(list(filter(None, regressed)))
        return cls(len(regressed), failed, blocked, len(results.missing_runners), *overlaps)

    def phrases(self) -> list[str]:
        """Each case once, such as `1 regression` and `4 other failed cases`."""
        return self._phrases(self.failed_regressions, self.blocked_regressions)

    def totals(self) -> str:
        """The whole counts, in the words that scripts read from `vllm-matrix report`, and then their overlap."""
        both = self.failed_regressions + self.blocked_regressions
        return ", ".join(self._phrases(0, 0)) + (
            f"; {count(both, 'case is', 'cases are')} in two counts" if both else ""
        )

    def _phrases(self, failed_told: int, blocked_told: int) -> list[str]:
        return _counted(
            (self.regressions, "regression", ""),
            (self.failed - failed_told, "other failed case" if failed_told else "failed case", ""),
            (self.blocked - blocked_told, "other blocked case" if blocked_told else "blocked case", ""),
            (self.runners_missing, "runner missing", "runners missing"),
        )


def verdict(results: Results, changes: Sequence[Change]) -> Verdict:
    cases = results.cases
    ran = [case for case in cases if has_verdict(case)]
    faults = Faults.of(results, changes).phrases()
    unfinished = sum(case.status == "not_run" and not case.left_out for case in cases)
    going = [part.runner for part in parts_of(results) if part.finished is None]
    problems = [f"Runner {runner} is missing: it never reported." for runner in results.missing_runners]
    problems += [f"{f'Runner {runner}' if runner else 'The run'} is still going, or was killed." for runner in going]
    problems += results.problems
    details = _counted(
        (sum(case.outcome == "xfailed" for case in ran), "known failure", ""),
        (sum(map(was_cut_off, cases)), "cut off", "cut off"),
        (sum(bool(case.unverified) for case in ran), "unverified", "unverified"),
        (sum(case.flaky for case in ran), "flaky", "flaky"),
        (sum(case.contract or case.stage != "generate" for case in ran), "without an engine", "without an engine"),
    )
    details.insert(0, f"{len(ran):,} of {count(len(cases), 'case')} ran")
    if faults or results.problems:
        return Verdict("bad", faults or ["The run failed"], details, problems)
    if unfinished or going:
        headline = f"Not finished: {count(unfinished, 'case')} not run" if unfinished else "Not finished"
        return Verdict("open", [headline], details, problems)
    if not ran:
        return Verdict("open", ["No case ran"], details, problems)
    return Verdict("good", [f"{count(len(ran), 'case')} as expected"], details, problems)


def _failed_and_blocked(cases: Sequence[CaseResult]) -> tuple[int, int]:
    return sum(has_verdict(case) and is_red(case) for case in cases), sum(case.status == "blocked" for case in cases)


def _counted(*items: tuple[int, str, str]) -> list[str]:
    return [count(*item) for item in items if item[0]]
