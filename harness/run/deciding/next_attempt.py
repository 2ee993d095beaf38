"""Decides whether a case gets another attempt, and which of its attempts gives its result.

A failure is the case's result even if it came only once, because a race is a real fault. There are two exceptions:

- A shortcut caused it: the failure comes back with that shortcut, and never without it.
- The user asked for `--matrix-retries`, and a retry passed. The case is then marked flaky.

A case also runs again if an attempt said nothing about it, because its unit was lost or another case's workload ended
the engine. And an engine that is slower than in an earlier run, the baseline, is timed a second time.

A case is one test: one combination of a matrix's values. A unit is one card or chip that a case can have to itself. A
workload is a set of requests and the check of their output. A shortcut saves time: a forked process, a warm compile
cache, or an engine that cases share. An attempt reaches a verdict unless its status is in `NO_VERDICT`: `blocked` (it
could not be tested), `skipped` or `not_run`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.matrix.vocabulary import FAILING, NO_VERDICT
from harness.results.fallbacks import LOGGED
from harness.results.record import FORK, OTHER_WORKLOADS, SHARED_ENGINE, SHORTCUTS, CaseResult, Speed
from harness.results.slowdowns import figures_slowed_by_engine, slowdowns, timed

DEVICE_LOST = "DeviceLost"
"""The type of the cause of an attempt whose unit is gone."""
NEIGHBOUR_FAILED = "NeighbourFailed"
"""The type of the cause of an attempt whose engine failed for a reason that may be another case's."""

ALL_SHORTCUTS = frozenset(SHORTCUTS)
OWN_ENGINE = ALL_SHORTCUTS - {SHARED_ENGINE, OTHER_WORKLOADS}
"""The shortcuts that still give the case a new engine to itself."""


@dataclass(frozen=True)
class PastAttempt:
    record: CaseResult
    """Its `outcome` is filled in."""
    can_run_again: bool = True
    """False if it lost a unit and too few are left, or if a process that it leaked still holds the unit's memory."""
    has_named_error: bool = False
    """Whether it failed with the very error that its `expect` rule names."""


@dataclass(frozen=True)
class NextAttempt:
    shortcuts: frozenset[str]
    """The shortcuts that the attempt may take."""
    reproduces: int | None = None
    """The index of a failed attempt. The new attempt builds that engine again, as far as `shortcuts` allows."""


@dataclass(frozen=True)
class Conclusion:
    """What the attempts so far add up to."""

    deciding_index: int
    """The index of the attempt that gives the result, if no further attempt is made."""
    next_attempt: NextAttempt | None = None
    flaky: bool = False
    blamed: str | None = None
    """The shortcut that caused a failure. The run must stop using it."""
    slower_twice: tuple[str, ...] = ()
    """The speed figures that were worse than the baseline's on both engines that were timed."""


def conclude(attempts: Sequence[PastAttempt], retries: int = 0, baselines: Sequence[Speed] = ()) -> Conclusion:
    """Return the attempt that gives the result so far, and the next attempt if one could change the result.

    `attempts` holds the first attempt and then each one that this function has asked for, in order. `retries` is the
    value of `--matrix-retries`, and `baselines` are this case's speed figures from earlier runs.
    """
    history = _AttemptHistory(attempts)
    result = Conclusion(_first_verdict(history))
    result = _time_again(history, result, baselines)
    first = result.deciding_index
    result = _look_for_a_faulty_shortcut(history, result)
    result = _retry(history, result, first, retries)
    # Passing on another unit is flaky too. If several attempts reached a verdict, those decide the mark.
    has_one_verdict = sum(each.record.status not in NO_VERDICT for each in attempts) == 1
    passed_elsewhere = history.has_moved and has_one_verdict and history[result.deciding_index].outcome == "passed"
    return replace(result, next_attempt=history.missing, flaky=result.flaky or passed_elsewhere)


class _AttemptHistory:
    """Hands out the attempts in order, so that the rules below can be written as if they made each attempt."""

    def __init__(self, attempts: Sequence[PastAttempt]) -> None:
        self.attempts = attempts
        self.last = 0
        """The index of the latest attempt that was handed out."""
        self.missing: NextAttempt | None = None
        """The first attempt that a rule asked for and that has not been made."""
        self.has_moved = False
        """Whether an attempt was repeated because its unit was lost. A case gets one such repeat."""

    def __getitem__(self, index: int) -> CaseResult:
        return self.attempts[index].record

    def fails_in_pytest(self, index: int) -> bool:
        return self[index].outcome in ("failed", "error")

    def take(self, request: NextAttempt) -> int | None:
        """Return the index of the attempt made for `request`, or None if there is none yet or no time for it."""
        if self[self.last].status == "not_run":
            return None
        if self.last + 1 == len(self.attempts):
            self.missing = self.missing or request
            return None
        self.last += 1
        return None if self[self.last].status == "not_run" else self.after_a_lost_unit(self.last, request)

    def verdict(self, request: NextAttempt) -> int | None:
        """Like `take`, but also return None for an attempt that reached no verdict."""
        index = self.take(request)
        return None if index is None or self[index].status in NO_VERDICT else index

    def after_a_lost_unit(self, index: int, request: NextAttempt) -> int:
        """Return `index`, or the index of the same attempt on other units if that attempt lost a unit."""
        if _cause_type(self[index]) != DEVICE_LOST or self.has_moved or not self.attempts[index].can_run_again:
            return index
        self.has_moved = True
        again = self.take(request)
        return index if again is None else again


def _first_verdict(history: _AttemptHistory) -> int:
    """Pass over the attempts that a lost unit or another case's workload kept from a verdict."""
    usual = NextAttempt(ALL_SHORTCUTS)
    index = history.after_a_lost_unit(0, usual)
    # Each time, the workload that failed is left out of the next engine. So this loop ends, and the other
    # workloads still share an engine.
    while _cause_type(history[index]) == NEIGHBOUR_FAILED:
        if (again := history.take(usual)) is None:
            return index
        index = again
    record = history[index]
    if record.status == "blocked" and OTHER_WORKLOADS in record.shortcuts and _cause_type(record) != DEVICE_LOST:
        index = history.take(NextAttempt(OWN_ENGINE)) or index
    return index


def _time_again(history: _AttemptHistory, result: Conclusion, baselines: Sequence[Speed]) -> Conclusion:
    """A figure that is worse than the baseline's is reported only if it is worse on a second engine too."""
    first = timed(history[result.deciding_index])
    baseline = next((speed for speed in baselines if slowdowns(speed, first)), None)
    if baseline is None or (again := history.verdict(NextAttempt(OWN_ENGINE))) is None:
        return result
    if history.fails_in_pytest(result.deciding_index) and not history.fails_in_pytest(again):
        return result  # The second engine was only there to be timed. It does not excuse the first.
    slower_first = figures_slowed_by_engine(baseline, first)
    slower_twice = tuple(
        name for name in figures_slowed_by_engine(baseline, timed(history[again])) if name in slower_first
    )
    return Conclusion(again, slower_twice=slower_twice)


def _look_for_a_faulty_shortcut(history: _AttemptHistory, result: Conclusion) -> Conclusion:
    """Run the case without shortcuts, then with them again, then with one fewer each time until it works.

    Most failures are real and repeatable. The attempt without shortcuts comes first because it settles those.
    """
    index = result.deciding_index
    failed = history[index]
    if not (_may_be_from_a_shortcut(failed) and history.attempts[index].can_run_again):
        return result
    # A known error would otherwise cost a second build every night. A fork carries nothing over from another case.
    if history.attempts[index].has_named_error and failed.shortcuts == [FORK]:
        return result

    def attempt_with(shortcuts: Sequence[str]) -> int | None:
        return history.verdict(NextAttempt(frozenset(shortcuts), reproduces=index))

    def works(other: int) -> bool:
        return history[other].status not in FAILING and not _is_same_failure(failed, history[other])

    suspects = [shortcut for shortcut in SHORTCUTS if shortcut in failed.shortcuts]
    without = attempt_with([])
    if without is not None and works(without):
        latest = attempt_with(suspects)
        while suspects and latest is not None and _is_same_failure(failed, history[latest]):
            dropped = suspects.pop()
            was_taken = dropped in history[latest].shortcuts
            # With no suspect left, this is a second attempt without shortcuts. A race could pass the first by luck.
            latest = attempt_with(suspects)
            if latest is not None and works(latest):
                if was_taken:
                    return Conclusion(without, blamed=dropped)
                break
    # A failure that an `expect` rule allows must not hide a new one that a later attempt found.
    failures = [each for each in range(index, history.last + 1) if history[each].status in FAILING]
    return Conclusion(next((each for each in failures if history.fails_in_pytest(each)), index))


def _retry(history: _AttemptHistory, result: Conclusion, first: int, retries: int) -> Conclusion:
    """Apply `--matrix-retries`. A retry takes no shortcut, so any attempt without them after `first` is one."""
    if not history.fails_in_pytest(result.deciding_index):
        return result
    made = [index for index in range(first + 1, history.last + 1) if not history[index].shortcuts]
    for number in range(retries):
        again = (
            made[number]
            if number < len(made)
            else history.take(NextAttempt(frozenset(), reproduces=result.deciding_index))
        )
        if again is None:
            break
        current, retried = history[result.deciding_index], history[again]
        if retried.outcome == "passed" or (retried.outcome == "xfailed" and current.status not in FAILING):
            return Conclusion(again, flaky=retried.outcome == "passed", blamed=result.blamed)
        if current.status == "blocked" and retried.status not in NO_VERDICT:
            result = replace(result, deciding_index=again)
    return result


def _may_be_from_a_shortcut(record: CaseResult) -> bool:
    if record.status in FAILING:
        return bool(record.shortcuts)
    # Another case's workload may have left the engine refusing requests, or have logged a line which says that vLLM
    # ran something other than what was requested (a fallback).
    return OTHER_WORKLOADS in record.shortcuts and (record.status == "rejected" or bool(_logged_fallbacks(record)))


def _is_same_failure(failed: CaseResult, other: CaseResult) -> bool:
    if failed.status == "fallback":
        # Log lines carry a time and a process id, so only their number can be compared.
        return len(_logged_fallbacks(other)) >= len(_logged_fallbacks(failed))
    return other.status == failed.status


def _logged_fallbacks(record: CaseResult) -> list[str]:
    return [line for line in record.fallbacks if line.startswith(LOGGED)] if record.status == "fallback" else []


def _cause_type(record: CaseResult) -> str | None:
    return record.cause.type if record.cause else None
