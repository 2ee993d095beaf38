"""Puts into words when a failure began, and what changed in its environment on that night.

A night is the merged results of one round of CI runs. A case is one test of a matrix. A case has a verdict if it was
really tested. Its onsets are the first night of each cause since it last passed, from `harness.results.onsets`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from harness.results.onsets import onset_of
from harness.results.record import CaseResult, Onset


@dataclass(frozen=True)
class FailureStart:
    """When a case began to fail as it does now."""

    since: str
    """The first night with this status and cause, since the case last passed."""
    changes: tuple[str, ...] | None
    """What changed in the environment since the previous verdict, such as `vllm 0.32.0 → 0.35.0`. None if unknown."""
    last_ran: str | None
    """The night of the previous verdict, if that was not the night just before."""
    failing_since: str | None
    """If the case failed in another way first, the night on which that began."""

    @property
    def environment(self) -> str:
        """A sentence on what changed. Empty where that is not known."""
        if self.changes is None:
            return ""
        when = f"between {self.last_ran}, when it last ran, and that night" if self.last_ran else "that night"
        return (
            f"Changed {when}: {', '.join(self.changes)}." if self.changes else f"The environment did not change {when}."
        )


def failure_start(case: CaseResult, onsets: Sequence[Onset], name: Callable[[datetime], str]) -> FailureStart | None:
    """None unless the case fails. `name` gives the text to show for a night, such as its date."""

    def since(onset: Onset) -> str:
        return name(onset.night) + (" or earlier" if onset.or_earlier else "")

    onset = onset_of(case, onsets)
    if onset is None:
        return None
    return FailureStart(
        since=since(onset),
        changes=None if onset.changes is None else tuple(onset.changes),
        last_ran=name(onset.last_ran) if onset.last_ran else None,
        failing_since=None if onset is onsets[0] else since(onsets[0]),
    )
