"""What was found out about an attempt at a case. Each part of the harness adds its findings, and none sets a status.

A case is one test of a matrix. It runs workloads, which are sets of requests in named parts called steps. A judge is
the function that checks a workload's output, usually against a trusted model, the reference. A fallback means that vLLM
ran something other than what was asked.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.judging.failure import Failure
    from harness.judging.workload import Trial, Workload


@dataclass(frozen=True)
class WrongOutput:
    """Says what is wrong with an output, and how much of the workload is needed to show it again."""

    message: str
    step: str | None = None
    """The step whose output is enough to show the error."""
    request: int | None = None
    """The index of the wrong request within that step, if it would also be wrong alone and with fewer tokens."""
    ratio_to_limit: float = 0
    """The size of the error divided by its limit. It is 0 for an error that has no size."""
    type: str = "WrongOutput"
    """The error's name in the report."""
    phase: str = "generate"
    traceback: str | None = None
    judge: Callable[..., Findings] | None = field(default=None, compare=False)
    """The function that finds the error again in that step's output. None if that takes the whole workload."""
    workload: Workload | None = field(default=None, compare=False)
    trial: Trial | None = field(default=None, compare=False)
    """The workload that found the error, and the `Trial` that its judge got. The harness fills these two in."""


@dataclass(frozen=True)
class Findings:
    """`Findings()` reports nothing wrong. `a | b` has the findings of both."""

    wrong: WrongOutput | None = None
    no_proof: str | None = None
    """Why right output proves nothing here, for example because an engine without the feature would give it too."""
    unjudged: Failure | None = None
    """Why the output could not be judged."""
    leak: str | None = None
    """Describes memory that kept growing, or that a second vLLM engine, which served as the reference, did not free."""
    fallbacks: tuple[str, ...] = ()
    """One line for each thing that ran differently from how it was requested."""
    unverified: tuple[str, ...] = ()
    """The name of each thing that was requested and not proven."""
    steps_not_run: dict[str, str] = field(default_factory=dict)
    """Each step that did not run in full, with the reason. The report lists it as unverified."""
    requested: dict[str, Any] = field(default_factory=dict)
    effective: dict[str, Any] = field(default_factory=dict)
    """`requested` has the settings that the case asked for, and `effective` has the values that really ran."""
    evidence: dict[str, Any] = field(default_factory=dict)
    """Measurements that the report shows with the case."""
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
        """Where only one problem fits, as in `wrong`, the first is kept. In a dictionary, the second value wins."""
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
        """The judgement of the wrong output that is kept. Its `weaker` joins both sides' reasons for a laxer check."""
        if not (self.judgement and other.judgement):
            return self.judgement or other.judgement
        kept = other.judgement if other.wrong and not self.wrong else self.judgement
        caveats = dict.fromkeys(filter(None, (self.judgement.get("weaker"), other.judgement.get("weaker"))))
        return kept | {"weaker": "; ".join(caveats) or None}
