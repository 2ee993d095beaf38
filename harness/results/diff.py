"""Compares each of a night's results with its last verdict, and decides which changes are regressions.

A regression is a case that passed at its last verdict and that now fails its run, has no verdict, or was twice
measured to be slower. docs/reference/reports.md lists every kind of change.

A case is one test of a matrix. It has a verdict if it was really tested, and so was not skipped, blocked or left unrun.
It is red if it fails its run. A fallback means that vLLM ran something other than what the case asked for. A cell is
one case on one runner (CI machine). A `figure` is one speed measurement.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Literal, get_args

from harness.matrix.vocabulary import WORKING
from harness.results.cells import Cell, Result
from harness.results.faults import cause_changed, described
from harness.results.history import History
from harness.results.pairing import Pair
from harness.results.reading import display_status, has_verdict, is_red, is_slower, passed
from harness.results.record import CaseResult, Environment, Results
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
    old_environment: Environment | None = None
    since: datetime | None = None
    """When `old` ran, if it is a verdict from before the old results."""
    old_runner: str | None = None
    """The runner of `old`, if this runner has no result of its own and has taken that one's place."""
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
        return "; ".join(filter(None, [self._status_remark(), *map(str, self.slower)]))

    def compared_with(self) -> str:
        """Where `old` is from. Empty if it is this runner's result of the night before."""
        runner = self.old_runner and f"compared with {self.old_runner}"
        since = f"last verdict on {self.since.astimezone(timezone.utc):%Y-%m-%d}" if self.since else ""
        return "; ".join(filter(None, [runner, since]))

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
        if new.status in WORKING and is_red(new) and self.kind == "other":
            return "not as the matrix expects"
        marks = [mark for mark in _warning_marks(new) if mark != display_status(new)]
        return "; ".join(new.fallbacks if self.kind == "new_fallback" else marks)

    def describe(self) -> str:
        """One line with the case's name and both statuses, as reports show them. It is not escaped for any format."""
        old, new = (
            display_status(case) if case else status
            for case, status in zip((self.old, self.new), self.statuses(), strict=True)
        )
        where = f" on {self.runner}" if self.runner else ""
        remark = "; ".join(filter(None, [self.remark(), self.compared_with()]))
        return f"{self.case.name}{where}: {old} -> {new}" + (f" ({remark})" if remark else "")


def compare(old: Results, new: Results) -> list[Change]:
    """Every change from the results `old`, with the earlier verdicts that they carry, to the results `new`."""
    return changes(History([old]).pair(new))


def changes(pairs: Iterable[Pair]) -> list[Change]:
    """Every change among a night's pairs, regressions first and then in the order of `KINDS`."""
    found = filter(None, map(_change, pairs))
    return sorted(found, key=lambda change: (not change.regression, KINDS.index(change.kind)))


def _change(pair: Pair) -> Change | None:
    if pair.replaced:
        return None
    cell, new = pair.cell or pair.stands_in_for, pair.result
    old = _result_to_compare(cell, pair) if cell else None
    before, after = old.case if old else None, new.case if new else None
    slower = _slowdowns(old, new) if old and new else []
    kind = _kind(before, after, pair.left_out) or _kind_of_slowdown(slower)
    if kind is None:
        return None
    shown = new or old
    assert shown
    pass_was_lost = kind == "no_longer_ran" and before is not None and passed(before)
    return Change(
        kind=kind,
        regression=kind == "broke" or pass_was_lost or _is_confirmed(slower, shown.case),
        case=shown.case,
        old=before,
        new=after,
        runner=shown.setup.runner,
        old_environment=old.environment if old else None,
        since=old.started if cell and old and old is not cell.latest else None,
        old_runner=old.setup.runner if old and pair.stands_in_for else None,
        slower=tuple(slower),
    )


def _result_to_compare(cell: Cell, pair: Pair) -> Result | None:
    """The cell's last verdict. But a cell that goes on having none is compared only with the night before."""
    is_tested = pair.result is not None and has_verdict(pair.result.case)
    if cell.verdict and (is_tested or not (cell.lost or pair.left_out)):
        return cell.verdict
    return cell.latest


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
        return "other" if new.unverified or is_red(new) or is_slower(new) else "fixed"
    if passed(old) and is_red(new) and not (is_red(old) and passed(new)):
        return "broke"
    if new.status == "fallback" and (old.status, old.fallbacks) != (new.status, new.fallbacks):
        return "new_fallback"
    if (old.status, old.outcome) == (new.status, new.outcome):
        if cause_changed(old, new):
            return "new_cause"
        return "other" if set(_warning_marks(new)) - set(_warning_marks(old)) else None
    return "declared" if new.expected and not is_red(new) else "other"


def _slowdowns(old: Result, new: Result) -> list[Slowdown]:
    """Speeds are compared only on the same runner and hardware.

    A verdict that an untested case carried may have no hardware. `slowdowns` compares the hardware in its speed.
    """
    is_comparable = old.setup.runner == new.setup.runner and old.setup.hardware in ((), new.setup.hardware)
    return slowdowns(timed(old.case), timed(new.case)) if is_comparable else []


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
