"""Runs the proposals of a `RequestSearch` on engines, to find the fewest and shortest requests that still fail.

Building an engine is slow, so the proposals share one engine where possible. That can mislead in two ways. A fault may
show only in an engine's first call, or it may damage the engine so that later proposals fail too. If either is seen,
each proposal gets a fresh engine.

A proposal is a smaller list of calls to the engine (`Actions`). The session's best reproduction is the smallest version
of the test that has failed so far. A workload is the test's requests, and its judge checks their output against a
trusted model, the reference. A fallback means that vLLM ran something other than what was asked.
"""

from __future__ import annotations

import collections

from harness.child.protocol.engine import WorkloadSpec
from harness.judging.reference import EAGER_VLLM
from harness.results import fallbacks
from harness.run.readback import dispatch
from harness.run.recording.attempts import AttemptResult
from harness.run.reproducer.fallbacks import PROVED_BY_REQUESTS
from harness.triage.outcome import Outcome, outcome_of
from harness.triage.replay import Replay
from harness.triage.request_search import Actions, BuildCost, RequestSearch
from harness.triage.session import RUNS_OF_A_FLAKY_CASE, FailureCount, ShrinkSession
from harness.triage.summary import describe_requests

MIN_RATIO_TO_LIMIT = 1.5
"""A proposal's output error must be this many times the tolerance. An error just over it might pass on the next run."""


class RequestShrinker:
    """Shrinks the requests of the session's best reproduction, and leaves its settings as they are."""

    def __init__(self, session: ShrinkSession) -> None:
        self._session = session
        self._start = session.best
        self._wrong = self._start.details.wrong
        self._status = self._start.result.record.status
        self._failure_counts: dict[str, FailureCount] = collections.defaultdict(FailureCount)

    def shrink(self) -> None:
        """Give each smaller failure to the session, or else record there why the requests cannot be shrunk."""
        if why := self._why_impossible():
            self._session.update_best(why_requests_kept=why)
            return
        judgement = self._start.result.record.judgement
        # If the reference is an eager vLLM engine, it needs the device. So the engine under test cannot stay alive.
        needs_the_device = self._start.details.plan.settings.judge.reference == "eager" or (
            judgement is not None and judgement.reference == EAGER_VLLM
        )
        if (self._wrong and needs_the_device) or not self._search_on_reused_engine():
            search = self._search(build_cost="all")  # Every proposal gets a fresh engine.
            while search.proposal is not None:
                search.tell(self._fails_on_fresh_engine(search.proposal, self._session.tries))

    def run_on_fresh_engine(self, actions: Actions, failures: FailureCount | None = None) -> bool:
        """Replay `actions` once on a new engine, count the run in `failures`, and return whether it failed."""
        failures = failures or self._failure_counts[repr(actions)]
        result = self._session.run_replay(Replay(actions, self._start.details), describe_requests(actions))
        return failures.add(self.evaluate(actions, result, failures))

    def evaluate(self, actions: Actions, result: AttemptResult, failures: FailureCount) -> bool:
        """Return whether a proposal failed as the whole workload did, and if so make it the session's best."""
        # Wrong output is compared with the run that has the current settings, since those may have moved it to another
        # step. Any other failure is compared with the stored result, which alone says which fallbacks were expected.
        target = self._start.result.record if self._wrong else self._session.original
        failed = outcome_of(target, result.record) is Outcome.SAME_FAILURE
        if failed and self._wrong:
            now = result.details and result.details.wrong
            least = min(MIN_RATIO_TO_LIMIT, 0.9 * self._wrong.ratio_to_limit)
            failed = bool(now and now.ratio_to_limit >= least)
        self._session.say(f"{'same failure' if failed else 'not the same failure'}: {describe_requests(actions)}")
        if failed:
            self._session.update_best(result=result, failures=failures, is_replay=True)
        return failed

    def _why_impossible(self) -> str | None:
        """Why the requests of this failure cannot be shrunk, or None if they can."""
        actions = self._start.details.actions()
        if self._status == "fallback":
            lines = fallbacks.to_reproduce(self._session.original)
            if any(line.startswith(PROVED_BY_REQUESTS) for line in lines):
                return "with too few requests, a healthy engine would show this fallback too"
            # Only a fallback about forward passes that missed their CUDA graphs depends on the requests.
            if not any(line.startswith(dispatch.LINE) for line in lines):
                return "the fallback does not depend on the requests"
        if self._status == "leaked":
            return "a leak shows only over a whole soak, or after the engine has exited"
        if not actions:
            return "it fails before the first request"
        if any(action.method == "llm" for action in actions):  # The user's code used `vllm.LLM` directly.
            return "a check or a workload of your own drives the engine"
        if self._status == "wrong_output" and not (self._wrong and self._wrong.judge):
            return "its judge needs the whole workload"
        return None

    def _search_on_reused_engine(self) -> bool:
        """Run the search with as few engines as possible. Returns whether its result can be trusted."""
        survives = self._status in ("wrong_output", "fallback")
        # If the engine survives the failure, no proposal needs a new engine. Otherwise each failing one does.
        search = self._search("none" if survives else "failing")
        engine = _ReusedEngine(self, search, self._session.tries, has_failed_when_used=not survives)
        while (first := engine.next_proposal()) is not None:
            engine.on_end(self._session.run_replay(Replay(first, self._start.details), "requests", engine.on_result))
        if self._session.best is self._start:
            return engine.is_trusted
        # Try several times, so that a flaky failure is not mistaken for one that needs a used engine.
        if self._fails_on_fresh_engine(search.best, max(self._session.tries, RUNS_OF_A_FLAKY_CASE)):
            return engine.is_trusted or self._session.best.failures.is_flaky
        self._session.say("these requests do not fail on a fresh engine, so each proposal now gets a fresh engine")
        self._session.set_best(self._start)
        return False

    def _fails_on_fresh_engine(self, actions: Actions, tries: int) -> bool:
        return any(self.run_on_fresh_engine(actions) for _ in range(tries))

    def _search(self, build_cost: BuildCost) -> RequestSearch:
        details = self._session.best.details
        return RequestSearch(details.actions(), details.wrong, build_cost, in_last_step=self._status != "fallback")


class _ReusedEngine:
    """Sends one proposal after another to the same engine, and goes on with a new engine if that one dies.

    A proposal that passes on a used engine proves nothing if the fault shows only in an engine's first call. So until a
    used engine has been seen to fail, a pass is followed by a check: the best failing requests are sent again. If they
    pass too, `is_trusted` becomes False and no more proposals are sent.
    """

    def __init__(
        self, shrinker: RequestShrinker, search: RequestSearch, tries: int, has_failed_when_used: bool
    ) -> None:
        self._shrinker, self._search, self._tries = shrinker, search, tries
        self._has_failed_when_used = has_failed_when_used
        self.is_trusted = True
        self._is_checking = self._is_used = False
        self._current_proposal: Actions | None = None
        self._passes = 0  # How many times in a row the current proposal has passed.

    def next_proposal(self) -> Actions | None:
        """The requests to run next, or None if the search is over."""
        proposal = self._search.best if self._is_checking else self._search.proposal
        self._current_proposal = proposal if self.is_trusted else None
        return self._current_proposal

    def on_result(self, result: AttemptResult) -> list[WorkloadSpec]:
        """Take the result of a proposal that the engine survived, and return that engine's next work."""
        self._on_proposal_end(result)
        self._is_used = True
        proposal = self.next_proposal()
        return [] if proposal is None else [Replay.work(proposal)]

    def on_end(self, result: AttemptResult) -> None:
        """Take the result of an engine that has exited. If a proposal was running, this is its result."""
        if self._current_proposal is not None:
            self._on_proposal_end(result)
        self._is_used = False

    def _on_proposal_end(self, result: AttemptResult) -> None:
        """Tell the search how the running proposal ended, unless it needs another try or a check first."""
        assert self._current_proposal is not None
        failed = self._shrinker.evaluate(self._current_proposal, result, FailureCount())
        self._passes = 0 if failed else self._passes + 1
        if 0 < self._passes < self._tries:
            return
        self._passes = 0
        self._has_failed_when_used |= failed and self._is_used
        if self._is_checking:
            self._is_checking, self.is_trusted = False, failed
            self._search.tell(False)
        elif not failed and self._is_used and not self._has_failed_when_used:
            self._is_checking = True
        else:
            self._search.tell(failed)
