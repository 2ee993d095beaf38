"""What was found out about one try at a case. Each part of the harness adds its own, and none sets a status."""

from __future__ import annotations

from dataclasses import dataclass, field

from harness.judging.failure import Failure
from harness.results.record import Cause, Judgement, Values
from harness.run.check import Check

LOGGED = "logged: "
"""How a fallback begins that was found in the log."""


@dataclass(frozen=True)
class Findings:
    wrong: Cause | None = None
    """Why the output is wrong."""
    unjudged: Failure | None = None
    """Why the output could not be judged."""
    leak: str | None = None
    """Memory that an engine which served the judge did not give back."""
    fallbacks: tuple[str, ...] = ()
    """Each thing that ran otherwise than requested."""
    unverified: tuple[str, ...] = ()
    judgement: Judgement | None = None
    requested: Values = field(default_factory=dict)
    effective: Values = field(default_factory=dict)
    evidence: Values = field(default_factory=dict)
    steps_not_run: dict[str, str] = field(default_factory=dict)
    workloads: tuple[str, ...] = ()
    """Those of the case that ran to their end."""
    speed: dict[str, object] = field(default_factory=dict)
    """Fields of the result's `speed`."""
    check: Check | None = field(default=None, compare=False)
    """What shows `wrong` again."""

    @classmethod
    def wrong_output(cls, message: str) -> Findings:
        return cls(wrong=Cause(type="WrongOutput", message=message, phase="generate"))

    def __or__(self, other: Findings) -> Findings:
        """Both together. Of two complaints the first stands, with its judgement. Of two values the second does."""
        return Findings(
            wrong=self.wrong or other.wrong,
            unjudged=self.unjudged or other.unjudged,
            leak=self.leak or other.leak,
            fallbacks=tuple(dict.fromkeys(self.fallbacks + other.fallbacks)),
            unverified=tuple(dict.fromkeys(self.unverified + other.unverified)),
            judgement=self._judgement_with(other),
            requested=self.requested | other.requested,
            effective=self.effective | other.effective,
            evidence=self.evidence | other.evidence,
            steps_not_run=self.steps_not_run | other.steps_not_run,
            workloads=self.workloads + other.workloads,
            speed=self.speed | other.speed,
            check=self.check if self.wrong else other.check,
        )

    def _judgement_with(self, other: Findings) -> Judgement | None:
        if not (self.judgement and other.judgement):
            return self.judgement or other.judgement
        standing = other.judgement if other.wrong and not self.wrong else self.judgement
        weaker = dict.fromkeys(filter(None, (self.judgement.weaker, other.judgement.weaker)))
        return standing.model_copy(update={"weaker": "; ".join(weaker) or None})
