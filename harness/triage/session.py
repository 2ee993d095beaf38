"""The state of one `shrink` command. It runs each proposal, which is a smaller case, and keeps the best that failed.

A case is one test of a matrix, and the stored case is the failed one that is being shrunk. A workload is a set of
requests and the check of their output. A `Replay` sends only some of those requests. A build is one start of a vLLM
engine. The reference is the trusted model that output is compared with.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from harness.child.protocol.engine import WorkloadSpec
from harness.results.record import CaseResult
from harness.run.recording.attempts import AttemptResult
from harness.run.reproducer.details import AttemptDetails
from harness.run.single_case import SingleCaseRunner
from harness.triage.outcome import Outcome, outcome_of
from harness.triage.replay import Replay, with_workload_arguments
from harness.triage.stored_case import MatrixDocument, StoredCase

RUNS_OF_A_FLAKY_CASE = 6
"""This many runs measure how often a flaky case fails."""
MAX_TRIES = 10
MISS_RATE = 0.05
"""With a flaky failure, each proposal gets enough tries that the chance of missing the failure is this low."""
MIN_ERROR_SHARE = 0.25
"""Wrong output must have at least this share of the stored error. A much smaller error may be a different fault."""


@dataclass
class FailureCount:
    """How many runs of one proposal there were, and how many of them failed."""

    failed: int = 0
    runs: int = 0

    @property
    def is_flaky(self) -> bool:
        return 0 < self.failed < self.runs

    def add(self, failed: bool) -> bool:
        """Count one run, and return `failed`."""
        self.failed += failed
        self.runs += 1
        return failed


@dataclass(frozen=True)
class Reproduction:
    """A matrix of one case, with a run of it that failed in the same way as the stored case."""

    document: MatrixDocument
    result: AttemptResult
    failures: FailureCount
    """How often these settings and requests failed on fresh engines."""
    is_replay: bool = False
    """Whether the run replayed only some of the workload's requests."""
    why_requests_kept: str | None = None
    """Why the requests cannot be shrunk, if they cannot."""
    layer_report: str | None = None
    """The result of comparing the model's layers with the reference's, in sentences."""
    is_final: bool = False
    """Whether the search ran to its end."""

    @property
    def details(self) -> AttemptDetails:
        assert self.result.details is not None
        return self.result.details


class ShrinkSession:
    def __init__(
        self,
        stored: StoredCase,
        runner: SingleCaseRunner,
        tries: int,
        say: Callable[[str], None],
        on_reproduction: Callable[[Reproduction], None],
    ) -> None:
        """`say` prints a line of progress. `on_reproduction` is called each time that the best reproduction changes."""
        self.original = stored.record
        self.stored, self.runner, self.say, self._on_reproduction = stored, runner, say, on_reproduction
        self.tries = tries
        """A proposal counts as passed only after this many runs without the failure."""
        self.builds = 0
        self.reproduction: Reproduction | None = None
        """The smallest failure so far, or None until the case has failed once. After that, `best` gives it too."""

    @property
    def best(self) -> Reproduction:
        assert self.reproduction is not None
        return self.reproduction

    def set_best(self, reproduction: Reproduction) -> None:
        self.reproduction = reproduction
        self._on_reproduction(reproduction)

    def update_best(self, **changes: object) -> None:
        self.set_best(replace(self.best, **changes))  # type: ignore[arg-type]

    def run_case(self, document: MatrixDocument | None, what: str, isolated: bool = False) -> AttemptResult:
        """Run the case's whole workloads with the settings in `document`, or with its stored settings if that is None.

        `what` describes the run in the progress line. With `isolated`, the engine's process is fresh and not forked.
        """
        self.say(f"build {self.builds + 1}: {what}")
        result = self._count_build(self.runner.run(self.stored.case(document), isolated))
        self.say(f"{result.record.status}: it {self.outcome_of(result).value}")
        return result

    def run_replay(
        self, replay: Replay, what: str, on_result: Callable[[AttemptResult], list[WorkloadSpec]] | None = None
    ) -> AttemptResult:
        """Run `replay` on a new engine with the best settings so far.

        `on_result` is called each time that the engine finishes its work, and returns more work for the same engine.
        """
        self.say(f"build {self.builds + 1}: {what}")
        case = self.stored.case(with_workload_arguments(self.best.document, self.best.details))
        return self._count_build(self.runner.run(case, workload=replay, on_result=on_result))

    def outcome_of(self, result: AttemptResult) -> Outcome:
        """Compare a run with the stored failure. Wrong output with a much smaller error is not the same failure."""
        outcome = outcome_of(self.original, result.record)
        is_slight = _error_size(result.record) < MIN_ERROR_SHARE * _error_size(self.original)
        return Outcome.OTHER if outcome is Outcome.SAME_FAILURE and is_slight else outcome

    def adapt_to_flakiness(self, failures: FailureCount) -> bool:
        """If these runs show that the failure is flaky, give each later proposal more tries.

        Returns whether the search must be repeated, because its proposals have had only one try each.
        """
        if not failures.is_flaky:
            return False
        needed = min(math.ceil(math.log(MISS_RATE) / math.log(1 - failures.failed / failures.runs)), MAX_TRIES)
        had_several_tries, self.tries = self.tries > 1, max(self.tries, needed)
        self.say(f"it failed {failures.failed} times in {failures.runs}, so each proposal gets {self.tries} tries")
        return not had_several_tries

    def _count_build(self, result: AttemptResult) -> AttemptResult:
        self.builds += "build" in result.record.phases or "generate" in result.record.phases
        return result


def _error_size(record: CaseResult) -> float:
    """How far wrong output was from the reference's, in logprob. It is 0 for any other result."""
    measured = record.judgement.measured if record.judgement and record.judgement.wrong else {}
    return max(measured.get("max_gap", 0), measured.get("max_logprob_error", 0))
