"""Puts the search for fewer requests to engines: to one for as long as that can be trusted, and else to fresh ones."""

from __future__ import annotations

import collections

from harness.child.protocol.engine import WorkloadSpec
from harness.judging.reference import EAGER_VLLM
from harness.results import fallbacks
from harness.run.readback import dispatch
from harness.run.recording.attempts import AttemptResult
from harness.run.reproducer.fallbacks import PROVED_BY_REQUESTS
from harness.triage.replay import Replay
from harness.triage.requests import Actions, Builds, Search
from harness.triage.sameness import Likeness, likeness
from harness.triage.statement import requests_in
from harness.triage.trials import RUNS_OF_A_FLAKY_CASE, Tally, Trials

CLEAR_EXCESS = 1.5
"""An error that is cut down to just over its limit could be rounding on the next run."""


class RequestTrials:
    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self._start = trials.best
        self._wrong = self._start.details.findings.wrong
        self._status = self._start.tried.record.status
        self._tallies: dict[str, Tally] = collections.defaultdict(Tally)

    def shrink(self) -> None:
        if why := self._obstacle():
            self._trials.amend(requests_kept=why)
            return
        judgement = self._start.tried.record.judgement
        # The eager reference needs the device for itself.
        needs_the_device = self._start.details.plan.settings.judge.reference == "eager" or (
            judgement is not None and judgement.reference == EAGER_VLLM
        )
        if (self._wrong and needs_the_device) or not self._on_one_engine():
            search = self._search("all")
            while search.proposal is not None:
                search.tell(self._fails_afresh(search.proposal, self._trials.tries))

    def afresh(self, actions: Actions, tally: Tally | None = None) -> bool:
        tally = tally or self._tallies[repr(actions)]
        tried = self._trials.replayed(Replay(actions, self._start.details), requests_in(actions))
        return tally.add(self.hear(actions, tried, tally))

    def hear(self, actions: Actions, tried: AttemptResult, tally: Tally) -> bool:
        """Whether a proposal failed as the whole did, by the same check and clearly."""
        # A fallback's rule is only in the stored result. Wrong output may be in another step under these settings.
        target = self._start.tried.record if self._wrong else self._trials.original
        failed = likeness(target, tried.record) is Likeness.SAME
        if failed and self._wrong:
            now = tried.details and tried.details.findings.wrong
            least = min(CLEAR_EXCESS, 0.9 * self._wrong.times_the_limit)
            failed = bool(now and now.times_the_limit >= least)
        self._trials.say(f"{'same' if failed else 'not so'}: {requests_in(actions)}")
        if failed:
            self._trials.amend(tried=tried, tally=tally, is_replay=True)
        return failed

    def _obstacle(self) -> str | None:
        actions = self._start.details.actions()
        if self._status == "fallback":
            lines = fallbacks.unexpected(self._trials.original)
            if any(line.startswith(PROVED_BY_REQUESTS) for line in lines):
                return "a healthy engine would show this too, with too few requests"
            if not any(line.startswith(dispatch.LINE) for line in lines):
                return "no one request brings it about"
        if self._status == "leaked":
            return "memory is read only once the engine has gone"
        if not actions:
            return "it fails before the first request"
        if any(action.method == "llm" for action in actions):
            return "a check or a workload of your own drives the engine"
        if self._status == "wrong_output" and not (self._wrong and self._wrong.judge):
            return "its judge needs the whole workload"
        return None

    def _on_one_engine(self) -> bool:
        """Returns whether that could be trusted. An engine may fail only in its first call, or stay spoilt."""
        survives = self._status in ("wrong_output", "fallback")
        search = self._search("none" if survives else "failing")
        engine = _OneEngine(self, search, self._trials.tries, is_checked=not survives)
        while (first := engine.next_proposal()) is not None:
            engine.on_end(self._trials.replayed(Replay(first, self._start.details), "requests", engine.on_answer))
        if self._trials.best is self._start:
            return engine.is_trusted
        # One that is merely flaky is found out here, before the engine is blamed.
        if self._fails_afresh(search.best, max(self._trials.tries, RUNS_OF_A_FLAKY_CASE)):
            return engine.is_trusted or self._trials.best.tally.is_flaky
        self._trials.say("a fresh engine does not fail so, and each proposal now gets one")
        self._trials.improve(self._start)
        return False

    def _fails_afresh(self, actions: Actions, tries: int) -> bool:
        return any(self.afresh(actions) for _ in range(tries))

    def _search(self, builds: Builds) -> Search:
        details = self._trials.best.details
        return Search(details.actions(), details.findings.wrong, builds, in_the_last=self._status != "fallback")


class _OneEngine:
    """Feeds proposals to an engine, and to the next one once that has died."""

    def __init__(self, trials: RequestTrials, search: Search, tries: int, is_checked: bool) -> None:
        self._trials, self._search, self._tries = trials, search, tries
        self._is_checked = is_checked
        """A used engine has been seen to fail, so that its passes mean something."""
        self.is_trusted = True
        self._is_checking = self._is_used = False
        self._running: Actions | None = None
        self._passes = 0

    def next_proposal(self) -> Actions | None:
        proposal = self._search.best if self._is_checking else self._search.proposal
        self._running = proposal if self.is_trusted else None
        return self._running

    def on_answer(self, tried: AttemptResult) -> list[WorkloadSpec]:
        self._take(tried)
        self._is_used = True
        proposal = self.next_proposal()
        return [] if proposal is None else [Replay.work(proposal)]

    def on_end(self, tried: AttemptResult) -> None:
        if self._running is not None:
            self._take(tried)
        self._is_used = False

    def _take(self, tried: AttemptResult) -> None:
        assert self._running is not None
        failed = self._trials.hear(self._running, tried, Tally())
        self._passes = 0 if failed else self._passes + 1
        if 0 < self._passes < self._tries:
            return
        self._passes = 0
        self._is_checked |= failed and self._is_used
        if self._is_checking:
            self._is_checking, self.is_trusted = False, failed
            self._search.tell(False)
        elif not failed and self._is_used and not self._is_checked:
            self._is_checking = True
        else:
            self._search.tell(failed)
