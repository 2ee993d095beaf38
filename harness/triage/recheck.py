"""Runs a stored case again, and finds the first of several interpreters in which it fails.

A stored case is one test in the results of an earlier run. It is healthy if it works and its stored failure is gone.
Each interpreter is a Python environment with its own version of vLLM or a plugin.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from harness.results.record import CaseResult
from harness.triage.outcome import Outcome, outcome_of
from harness.triage.stored_case import StoredCase


@dataclass(frozen=True)
class RecheckResult:
    """The last run of a case in one interpreter."""

    outcome: Outcome
    record: CaseResult
    packages: Mapping[str, str]
    """The version of Python and of each installed package."""


@dataclass(frozen=True)
class Boundary:
    """The indices of the last interpreter in which the case is healthy and of the first in which it fails as before.

    Each is None if no such interpreter was found. In any interpreter between the two, the case ended in some other way.
    """

    last_good: int | None
    first_bad: int | None


def recheck(stored: StoredCase, python: str | None, repeat: int) -> RecheckResult:
    """Run the case up to `repeat` times, and stop at the first run that is not healthy.

    Each run has a fresh process and reuses nothing, because under `git bisect` the code changes between calls.
    """
    case = stored.case()
    with stored.open_runner(python) as runner:
        for _ in range(repeat):
            # `secrets.record` masks the secrets in the result.
            record = runner.secrets.record(runner.run(case, isolated=True).record)
            if (outcome := outcome_of(stored.record, record)) is not Outcome.HEALTHY:
                break
        # The case's environment variables, such as PYTHONPATH, can change which packages are found.
        packages = runner.machine.packages(case.as_written().get("env"))
        return RecheckResult(outcome, record, {"python": packages.python, **packages.installed})


def boundary(count: int, run_in: Callable[[int], Outcome]) -> Boundary:
    """Bisect `count` interpreters, which are ordered from the oldest to the newest.

    `run_in` runs the case in the interpreter with a given index. If the outcome is `OTHER`, that interpreter is
    skipped.
    """
    good, bad, untested = None, None, list(range(count))
    while untested:
        middle = untested[len(untested) // 2]
        outcome = run_in(middle)
        if outcome is Outcome.SAME_FAILURE:
            bad, untested = middle, [each for each in untested if each < middle]
        elif outcome is Outcome.HEALTHY:
            good, untested = middle, [each for each in untested if each > middle]
        else:
            untested.remove(middle)
    return Boundary(good, bad)


def differences(good: Mapping[str, str], bad: Mapping[str, str]) -> Iterator[str]:
    """One line for each package whose version differs between two interpreters."""
    for name in sorted(good.keys() | bad.keys()):
        if good.get(name) != bad.get(name):
            yield f"{name}: {good.get(name, 'absent')} -> {bad.get(name, 'absent')}"
