"""The engines that one `shrink` builds: how many, how often each proposal failed, and the best finding so far."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from harness.child.protocol.engine import WorkloadSpec
from harness.results.record import CaseResult
from harness.run.recording.attempts import AttemptResult
from harness.run.reproducer.details import AttemptDetails
from harness.run.single_case import SingleCaseRunner
from harness.triage.replay import Replay, with_the_workloads_arguments
from harness.triage.sameness import Likeness, likeness
from harness.triage.subject import Document, Subject

RUNS_OF_A_FLAKY_CASE = 6
MOST_TRIES = 10
MISS_RATE = 0.05
"""A flaky failure gets so many tries that it stays unseen only this often."""
LEAST_SHARE = 0.25
"""Of the error that the run had. A far smaller one in the same step may be another fault."""


@dataclass
class Tally:
    failed: int = 0
    runs: int = 0

    @property
    def is_flaky(self) -> bool:
        return 0 < self.failed < self.runs

    def add(self, failed: bool) -> bool:
        self.failed += failed
        self.runs += 1
        return failed


@dataclass(frozen=True)
class Finding:
    """Settings, and a run with them that failed."""

    document: Document
    tried: AttemptResult
    tally: Tally
    """Of fresh engines with these settings and requests."""
    is_replay: bool = False
    """Its requests are some of the workload's."""
    requests_kept: str | None = None
    """Why the requests cannot be cut down."""
    where: str | None = None
    is_final: bool = False

    @property
    def details(self) -> AttemptDetails:
        assert self.tried.details is not None
        return self.tried.details


class Trials:
    def __init__(
        self,
        subject: Subject,
        bench: SingleCaseRunner,
        tries: int,
        say: Callable[[str], None],
        keep: Callable[[Finding], None],
    ) -> None:
        """`keep` gets each finding that is better than the last."""
        self.original = subject.record
        self.subject, self.bench, self.say, self._keep = subject, bench, say, keep
        self.tries = tries
        """A proposal counts as passed after so many."""
        self.builds = 0
        self.found: Finding | None = None

    @property
    def best(self) -> Finding:
        assert self.found is not None
        return self.found

    def improve(self, finding: Finding) -> None:
        self.found = finding
        self._keep(finding)

    def amend(self, **changes: object) -> None:
        self.improve(replace(self.best, **changes))  # type: ignore[arg-type]

    def whole(self, document: Document | None, what: str, isolated: bool = False) -> AttemptResult:
        """Run the case's own workloads."""
        self.say(f"build {self.builds + 1}: {what}")
        tried = self._counted(self.bench.once(self.subject.case(document), isolated))
        self.say(f"{tried.record.status}: it {self.likeness(tried).value}")
        return tried

    def replayed(
        self, replay: Replay, what: str, on_answer: Callable[[AttemptResult], list[WorkloadSpec]] | None = None
    ) -> AttemptResult:
        """With the best settings."""
        self.say(f"build {self.builds + 1}: {what}")
        case = self.subject.case(with_the_workloads_arguments(self.best.document, self.best.details))
        return self._counted(self.bench.once(case, workload=replay, on_answer=on_answer))

    def likeness(self, tried: AttemptResult) -> Likeness:
        like = likeness(self.original, tried.record)
        is_slight = _error(tried.record) < LEAST_SHARE * _error(self.original)
        return Likeness.OTHER if like is Likeness.SAME and is_slight else like

    def allow_for(self, tally: Tally) -> bool:
        """Returns whether the failure is flakier than the tries allowed for."""
        if not tally.is_flaky:
            return False
        needed = min(math.ceil(math.log(MISS_RATE) / math.log(1 - tally.failed / tally.runs)), MOST_TRIES)
        was_enough, self.tries = self.tries > 1, max(self.tries, needed)
        self.say(f"it failed {tally.failed} times in {tally.runs}, so each proposal gets {self.tries} tries")
        return not was_enough

    def _counted(self, tried: AttemptResult) -> AttemptResult:
        self.builds += "build" in tried.record.phases or "generate" in tried.record.phases
        return tried


def _error(record: CaseResult) -> float:
    measured = record.judgement.measured if record.judgement and record.judgement.wrong else {}
    return max(measured.get("max_gap", 0), measured.get("max_logprob_error", 0))
