"""Compares two results case by case, and decides which changes are regressions.

A regression is a case that passed in the old results and that now fails its run, has no verdict, or was twice measured
to be slower. docs/reference/reports.md lists every kind of change.

A case is one test of a matrix. It has a verdict if it was really tested, and so was not skipped, blocked or left unrun.
It is red if it fails its run. A fallback means that vLLM ran something other than what the case asked for. A case's
`Setup` is the runner (CI machine), hardware and versions that it ran on. A `figure` is one speed measurement.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Literal, get_args

from harness.matrix.vocabulary import WORKING
from harness.results.faults import cause_changed, described
from harness.results.reading import Setup, Setups, display_status, has_verdict, is_red, parts_of, passed
from harness.results.record import CaseResult, LastVerdict, Results
from harness.results.slowdowns import Slowdown, slowdowns, timed

Kind = Literal[
    "broke",  # The case passed, and now it is red.
    "slower",
    "new_failure",  # It is red, and had no verdict before.
    "new_cause",
    "fixed",
    "new_fallback",
    "no_longer_ran",
    "declared",  # Its result changed to one that an `expect` rule of the matrix allows.
    "slow_machine",  # It is slower, but a slower host explains that.
    "other",
    "new",
    "left_out",  # It was deselected, or left out by sampling or by the time budget.
]
KINDS: tuple[Kind, ...] = get_args(Kind)
Pair = tuple[CaseResult | None, CaseResult | None]
"""The old and the new result of one case. One of them may be absent."""

# When a case has several results, they are paired by each of these keys in turn, from the strictest to the loosest.
_PAIRING_KEYS: tuple[Callable[[Setup], Hashable], ...] = (
    lambda setup: setup,
    lambda setup: (setup.runner, setup.hardware),
    lambda setup: (setup.hardware, setup.versions),
    lambda setup: setup.hardware,
    lambda setup: setup.runner,
    lambda setup: None,
)


@dataclass(frozen=True, eq=False)
class Change:
    """One case whose result differs between the old and the new results."""

    kind: Kind
    regression: bool
    case: CaseResult
    """The new result, or the old one if there is no new."""
    old: CaseResult | None
    new: CaseResult | None
    runner: str | None
    since: datetime | None = None
    """If the old results had no verdict, `old` shows the last verdict before them, and this is its time."""
    slower: tuple[Slowdown, ...] = ()

    # docs/reference/api.md promises `matrix` and `id` to users' programs.
    @property
    def matrix(self) -> str:
        return self.case.matrix

    @property
    def id(self) -> str:
        return self.case.id

    def statuses(self) -> tuple[str, str]:
        """The old and the new status. With no result, the old is `absent`, and the new `missing` or `deselected`."""
        gone = "deselected" if self.kind == "left_out" else "missing"
        return self.old.status if self.old else "absent", self.new.status if self.new else gone

    def causes(self) -> tuple[str, str] | None:
        """The old and the new cause, if the case has both and they differ."""
        if self.old and self.new and cause_changed(self.old, self.new):
            return described(self.old), described(self.new)
        return None

    def remark(self) -> str:
        """Details of the change that the two statuses do not show, such as a slowdown. It may be empty."""
        return "; ".join(filter(None, [self._status_remark(), self.of_speed()]))

    def of_speed(self) -> str:
        """The worst slowdown in words, followed by the names of the others. Empty if there is none."""
        if not self.slower:
            return ""
        others = ", ".join(each.figure for each in self.slower[1:])
        return str(self.slower[0]) + (f"; also {others}" if others else "")

    def _status_remark(self) -> str:
        old, new = self.old, self.new
        if new is None:
            return ""
        if new.left_out:
            return f"left out by the {new.left_out}"
        if self.kind == "new_cause":
            return "another cause"
        if new.outcome == "xfailed":
            return "known failure"
        if old and old.status == new.status and old.outcome != new.outcome:
            return f"{old.outcome} -> {new.outcome}"
        marks = [mark for mark in _warning_marks(new) if mark != display_status(new)]
        return "; ".join(new.fallbacks if self.kind == "new_fallback" else marks)

    def describe(self) -> str:
        """One line with the case's name and both statuses, as reports show them. It is not escaped for any format."""
        old, new = (
            display_status(case) if case else status
            for case, status in zip((self.old, self.new), self.statuses(), strict=True)
        )
        where = f" on {self.runner}" if self.runner else ""
        since = f"last verdict on {self.since.astimezone(timezone.utc):%Y-%m-%d}" if self.since else ""
        remark = "; ".join(filter(None, [self.remark(), since]))
        return f"{self.case.name}{where}: {old} -> {new}" + (f" ({remark})" if remark else "")


def compare(old: Results, new: Results) -> list[Change]:
    """Every change, regressions first and then in the order of `KINDS`."""
    old_setup, new_setup = Setups(old), Setups(new)
    is_absent_on_purpose = _AbsenceCheck(old, new)
    changes = []
    for before, after in pair(old, new):
        if after:
            runner = new_setup(after).runner
            on_purpose = after.left_out is not None
        else:
            assert before
            runner = old_setup(before).runner
            on_purpose = is_absent_on_purpose(before, runner)
        since = None
        if before and (last := _verdict_to_compare(before, after, on_purpose)):
            before, since = _with_verdict(before, last), last.started
        slower: list[Slowdown] = []
        if (
            before
            and after
            and old_setup(before).runner == runner
            and _same_hardware(old_setup(before), new_setup(after))
        ):
            slower = slowdowns(timed(before), timed(after))
        if kind := _kind(before, after, on_purpose) or _kind_of_slowdown(slower):
            pass_was_lost = kind == "no_longer_ran" and before is not None and passed(before)
            case = after or before
            assert case
            regression = kind == "broke" or pass_was_lost or _is_confirmed(slower, case)
            changes.append(Change(kind, regression, case, before, after, runner, since, tuple(slower)))
    return sorted(changes, key=lambda change: (not change.regression, KINDS.index(change.kind)))


def pair(old: Results, new: Results) -> Iterator[Pair]:
    """Match cases by matrix and id. Of several results of one case, those from the most alike setups go together."""
    old_setup, new_setup = Setups(old), Setups(new)
    groups: dict[str, tuple[list[CaseResult], list[CaseResult]]] = defaultdict(lambda: ([], []))
    for case in new.cases:
        groups[case.name][1].append(case)
    for case in old.cases:
        if old_setup(case).runner in new.missing_runners:
            yield case, None
        else:
            groups[case.name][0].append(case)
    for olds, news in groups.values():
        if len(olds) == len(news) == 1:
            yield olds[0], news[0]
            continue
        for key_of in _PAIRING_KEYS:
            waiting: dict[Hashable, list[CaseResult]] = defaultdict(list)
            for case in _verdicts_first(olds):
                waiting[key_of(old_setup(case))].append(case)
            unmatched = []
            for case in _verdicts_first(news):
                if alike := waiting[key_of(new_setup(case))]:
                    yield alike.pop(0), case
                else:
                    unmatched.append(case)
            olds, news = [case for cases in waiting.values() for case in cases], unmatched
        yield from ((case, None) for case in olds)
        yield from ((None, case) for case in news)


class _AbsenceCheck:
    """Says whether a case of the old results is absent from the new ones on purpose, and so is no regression."""

    def __init__(self, old: Results, new: Results) -> None:
        self._new = new
        self._names = {case.name for case in new.cases}
        self._old_runners = {part.runner for part in parts_of(old)}
        self._deselected: dict[str | None, set[str]] = {}
        for part in parts_of(new):
            names = (f"{matrix}::{case}" for matrix, cases in part.deselected.items() for case in cases)
            self._deselected.setdefault(part.runner, set()).update(names)

    def __call__(self, case: CaseResult, runner: str | None) -> bool:
        new = self._new
        if new.parts is None:  # The new results are one run, and not several that were merged.
            # A single run need not have the cases that other runners contributed to a merged baseline.
            is_other_runners_case = new.runner is not None and new.runner != runner and new.runner in self._old_runners
            return is_other_runners_case or case.name in self._names or case.name in self._deselected[new.runner]
        if runner in self._deselected:
            return case.name in self._deselected[runner]
        # Each runner deselects the devices of the others. That must not hide the cases of a runner that is gone.
        gone = runner in new.missing_runners or (runner is not None and any(self._deselected))
        return not gone and any(case.name in names for names in self._deselected.values())


def _verdicts_first(cases: list[CaseResult]) -> list[CaseResult]:
    return sorted(cases, key=lambda case: not has_verdict(case))


def _verdict_to_compare(old: CaseResult, new: CaseResult | None, on_purpose: bool) -> LastVerdict | None:
    """The earlier verdict that `old` carries, if the new result should be compared with that and not with `old`.

    `on_purpose` is whether the new results leave the case out on purpose.
    """
    last = old.last_verdict
    if has_verdict(old) or last is None or last.status is None:
        return None
    if old.left_out:
        return None if on_purpose else last
    # An earlier diff reported that the case had stopped running. It is reported again only if it comes back broken.
    broke = new is not None and has_verdict(new) and _between_verdicts(_with_verdict(old, last), new) == "broke"
    return last if broke else None


def _with_verdict(case: CaseResult, last: LastVerdict) -> CaseResult:
    """A copy of a case that did not run, with the status and details of its last verdict."""
    verdict = {name: value for name, value in last if name != "red"}
    return case.model_copy(update={**verdict, "left_out": None, "reason": None, "cause": None, "last_verdict": None})


def _kind(old: CaseResult | None, new: CaseResult | None, on_purpose: bool) -> Kind | None:
    """How the case's status has changed, or None if it has not. Speed is compared separately."""
    if old and has_verdict(old):
        if new and has_verdict(new):
            return _between_verdicts(old, new)
        return "left_out" if on_purpose else "no_longer_ran"
    if new is None:
        return None
    if has_verdict(new):
        return "new_failure" if is_red(new) else "new"
    if old and old.status == new.status == "blocked" and cause_changed(old, new):
        return "new_cause"
    return "other" if old and old.status != new.status and "blocked" in (old.status, new.status) else None


def _between_verdicts(old: CaseResult, new: CaseResult) -> Kind | None:
    # `WORKING` has the statuses with right output: `supported` and `fallback`.
    if new.status in WORKING and old.status not in (new.status, "supported"):
        return "other" if new.unverified else "fixed"
    if passed(old) and is_red(new) and not (is_red(old) and passed(new)):
        return "broke"
    if new.status == "fallback" and (old.status, old.fallbacks) != (new.status, new.fallbacks):
        return "new_fallback"
    if (old.status, old.outcome) == (new.status, new.outcome):
        if cause_changed(old, new):
            return "new_cause"
        return "other" if set(_warning_marks(new)) - set(_warning_marks(old)) else None
    return "declared" if new.expected and not is_red(new) else "other"


def _same_hardware(old: Setup, new: Setup) -> bool:
    """Whether speeds may be compared.

    An old case that did not run may have no hardware. Its speed then comes from its last verdict, and `slowdowns`
    compares the hardware that is recorded in that speed.
    """
    return old.hardware in ((), new.hardware)


def _kind_of_slowdown(slower: list[Slowdown]) -> Kind | None:
    if not slower:
        return None
    return "slow_machine" if all(each.host_factor for each in slower) else "slower"


def _is_confirmed(slower: list[Slowdown], case: CaseResult) -> bool:
    """Whether a slowdown was measured on two engines in a row, and a slower host does not explain it."""
    twice = case.speed.slower_twice if case.speed else []
    return any(each.figure in twice and not each.host_factor for each in slower)


def _warning_marks(case: CaseResult) -> list[str]:
    return [word for word, applies in (("unverified", case.unverified), ("flaky", case.flaky)) if applies]
