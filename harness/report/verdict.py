"""The one line that a report opens with."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from harness.report.text import count
from harness.results.diff import Change
from harness.results.reading import has_verdict, is_red, parts_of
from harness.results.record import Results

_SYMBOLS = {"good": "✓", "open": "…", "bad": "✗"}


@dataclass(frozen=True)
class Verdict:
    tone: Literal["good", "open", "bad"]
    """`open`: nothing failed, but the run is not over or ran nothing."""
    headline: str
    detail: str
    problems: list[str]
    """What went wrong apart from the cases."""

    @property
    def symbol(self) -> str:
        return _SYMBOLS[self.tone]


def verdict(results: Results, changes: Sequence[Change]) -> Verdict:
    cases = results.cases
    ran = [case for case in cases if has_verdict(case)]
    blocked = sum(case.status == "blocked" for case in cases)
    faults = _counted(
        (sum(change.regression for change in changes), "regression", ""),
        (sum(map(is_red, ran)), "failed case", ""),
        (blocked, "blocked case", ""),
        (len(results.missing_runners), "runner missing", "runners missing"),
    )
    unfinished = sum(case.status == "not_run" and not case.left_out for case in cases)
    going = [part.runner for part in parts_of(results) if part.finished is None]
    problems = [f"Runner {runner} is missing: it never reported." for runner in results.missing_runners]
    problems += [f"{f'Runner {runner}' if runner else 'The run'} is still going, or was killed." for runner in going]
    problems += results.problems
    details = _counted(
        (sum(case.outcome == "xfailed" for case in ran), "known failure", ""),
        (sum(bool(case.unverified) for case in ran), "unverified", "unverified"),
        (sum(case.flaky for case in ran), "flaky", "flaky"),
        (sum(case.contract or case.stage != "generate" for case in ran), "without an engine", "without an engine"),
    )
    detail = f"{len(ran):,} of {count(len(cases), 'case')} ran" + "".join(f" · {text}" for text in details)
    if faults or results.problems:
        return Verdict("bad", ", ".join(faults) or "The run failed", detail, problems)
    if unfinished or going:
        headline = f"Not finished: {count(unfinished, 'case')} not run" if unfinished else "Not finished"
        return Verdict("open", headline, detail, problems)
    if not ran:
        return Verdict("open", "No case ran", detail, problems)
    return Verdict("good", f"{count(len(ran), 'case')} as expected", detail, problems)


def _counted(*items: tuple[int, str, str]) -> list[str]:
    return [count(*item) for item in items if item[0]]
