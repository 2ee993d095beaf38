"""Finds the night on which each failure began, and what changed in its environment on that night.

A night is the merged results of one round of CI runs. A case is one test of a matrix. A case has a verdict if it was
really tested, and not blocked (impossible to test), skipped or left unrun. Its environment is the hardware and software
that it ran on.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from harness.report.content.environments import differences, facts
from harness.results.faults import cause_changed
from harness.results.reading import has_verdict, is_red
from harness.results.record import CaseResult, Results

History = Sequence[CaseResult | None]
"""One case's result in each night, oldest first."""


@dataclass(frozen=True)
class FailureStart:
    """When a case began to fail as it does now."""

    night: str
    """The first of the consecutive nights with this failure. Nights on which the case had no verdict are ignored."""
    or_earlier: bool = False
    """True if no verdict is known from before that night, so the failure may be older."""
    changes: tuple[str, ...] | None = None
    """What changed in the environment since the previous verdict, such as `vllm 0.32.0 → 0.35.0`. None if unknown."""
    last_ran: str | None = None
    """The night of the previous verdict, if that was not the night just before."""
    after_another: bool = False
    """True if the previous verdict was a failure too, with another status or cause."""

    @property
    def since(self) -> str:
        return f"{self.night} or earlier" if self.or_earlier else self.night

    @property
    def environment(self) -> str:
        """A sentence on what changed. Empty where that is not known."""
        if self.changes is None:
            return ""
        when = f"between {self.last_ran}, when it last ran, and that night" if self.last_ran else "that night"
        return (
            f"Changed {when}: {', '.join(self.changes)}." if self.changes else f"The environment did not change {when}."
        )


class FailureStartFinder:
    """Call an instance with a case's history. It returns None unless the case fails on the last night."""

    def __init__(self, nights: Sequence[Results], names: Sequence[str]) -> None:
        """`names` has the text to show for each night, such as its date."""
        self._names = names
        self._facts = [{one.id: facts(one) for one in night.environments} for night in nights]

    def __call__(self, history: History) -> FailureStart | None:
        if not (history and history[-1] and _fails(history[-1])):
            return None
        verdicts = [(night, case) for night, case in enumerate(history) if case and has_verdict(case)]
        night, first = verdicts.pop()
        while verdicts and _same_failure(verdicts[-1][1], first):
            night, first = verdicts.pop()
        if not verdicts:
            return FailureStart(self._names[night], or_earlier=not _differed_before(history[:night], first))
        night_before, before = verdicts[-1]
        old = self._facts[night_before].get(before.environment or "")
        new = self._facts[night].get(first.environment or "")
        return FailureStart(
            self._names[night],
            changes=tuple(differences(old, new)) if old and new else None,
            last_ran=self._names[night_before] if night_before < night - 1 else None,
            after_another=_fails(before),
        )


def _fails(case: CaseResult) -> bool:
    """Whether the case was tested and failed, either failing the run (`is_red`) or as the matrix expects."""
    return has_verdict(case) and (is_red(case) or case.outcome == "xfailed")


def _same_failure(old: CaseResult, new: CaseResult) -> bool:
    return _fails(old) and old.status == new.status and not cause_changed(old, new)


def _differed_before(nights_not_run: History, failure: CaseResult) -> bool:
    """Whether the case is known to have had another status before this failure.

    A result without a verdict stores the case's `last_verdict`, which may be older than all the nights that we have.
    """
    carried = (case.last_verdict for case in nights_not_run if case and case.last_verdict)
    return any(last.status not in (None, failure.status) for last in carried)
