"""What was found out about an attempt at a case. Each part of the harness adds its findings, and none sets a status."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.judging.failure import Failure
    from harness.judging.workload import Trial, Workload

LOGGED = "logged: "
"""The start of a fallback line that was found in the engine's log."""


@dataclass(frozen=True)
class WrongOutput:
    """Says what is wrong with an output, and how much of the workload is needed to show it again."""

    message: str
    step: str | None = None
    """The step whose answers show it, without those of the other steps."""
    request: int | None = None
    """The index of the wrong request within that step, if it would also be wrong alone and with fewer tokens."""
    times_the_limit: float = 0
    """How many times its limit the error is. It is 0 for an error that has no size."""
    type: str = "WrongOutput"
    phase: str = "generate"
    traceback: str | None = None
    judge: Callable[..., Findings] | None = field(default=None, compare=False)
    """The function that finds it again in a `Transcript` of that step. None if that takes the whole workload."""
    workload: Workload | None = field(default=None, compare=False)
    trial: Trial | None = field(default=None, compare=False)
    """The workload that found it, and what its judge was given. The harness fills these two in."""


@dataclass(frozen=True)
class Findings:
    """`Findings()` has no complaint. `a | b` has the findings of both."""

    wrong: WrongOutput | None = None
    no_proof: str | None = None
    """Why right output proves nothing here, for example because an engine without the feature would give it too."""
    unjudged: Failure | None = None
    """Why the output could not be judged."""
    leak: str | None = None
    """Describes device memory that the reference's engine did not give back."""
    fallbacks: tuple[str, ...] = ()
    """One line for each thing that ran differently from how it was requested."""
    unverified: tuple[str, ...] = ()
    """The name of each thing that was requested and not proven."""
    steps_not_run: dict[str, str] = field(default_factory=dict)
    """Each step that did not run in full, with the reason. It counts as unverified."""
    requested: dict[str, Any] = field(default_factory=dict)
    effective: dict[str, Any] = field(default_factory=dict)
    evidence: dict[str, Any] = field(default_factory=dict)
    workloads: tuple[str, ...] = ()
    """The names of the case's workloads that ran to their end."""
    judgement: dict[str, Any] = field(default_factory=dict)
    """Fields of the result's `judgement`."""
    speed: dict[str, Any] = field(default_factory=dict)
    """Fields of the result's `speed`."""

    @classmethod
    def wrong_output(cls, message: str, step: str | None = None, **details: Any) -> Findings:
        """Findings that make the case `wrong_output`. `details` are further fields of `WrongOutput`."""
        return cls(wrong=WrongOutput(f"{step}: {message}" if step else message, step, **details))

    def __or__(self, other: Findings) -> Findings:
        """Of two complaints, the first is kept. Of two values under one name, the second is kept."""
        return Findings(
            wrong=self.wrong or other.wrong,
            no_proof=self.no_proof or other.no_proof,
            unjudged=self.unjudged or other.unjudged,
            leak=self.leak or other.leak,
            fallbacks=tuple(dict.fromkeys(self.fallbacks + other.fallbacks)),
            unverified=tuple(dict.fromkeys(self.unverified + other.unverified)),
            steps_not_run=self.steps_not_run | other.steps_not_run,
            requested=self.requested | other.requested,
            effective=self.effective | other.effective,
            evidence=self.evidence | other.evidence,
            workloads=self.workloads + other.workloads,
            judgement=self._judgement_with(other),
            speed=self.speed | other.speed,
        )

    def _judgement_with(self, other: Findings) -> dict[str, Any]:
        """The judgement that goes with the complaint that is kept, with the caveats of both."""
        if not (self.judgement and other.judgement):
            return self.judgement or other.judgement
        kept = other.judgement if other.wrong and not self.wrong else self.judgement
        caveats = dict.fromkeys(filter(None, (self.judgement.get("weaker"), other.judgement.get("weaker"))))
        return kept | {"weaker": "; ".join(caveats) or None}
