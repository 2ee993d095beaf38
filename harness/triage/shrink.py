"""Delta debugging for engines, where a build is costly and a request is cheap: settings first, and then requests."""

from __future__ import annotations

import functools

from harness.results.record import CaseResult
from harness.triage import layers, settings
from harness.triage.request_trials import RequestTrials
from harness.triage.sameness import Likeness
from harness.triage.settings import Chosen, Evidence
from harness.triage.subject import Document
from harness.triage.trials import RUNS_OF_A_FLAKY_CASE, Finding, Tally, Trials

CONFIRMATIONS = 2
"""One fresh engine would not show that the failure is flaky."""


class NeverFailed(Exception):
    """The stored failure did not show here."""

    def __init__(self, record: CaseResult, runs: int) -> None:
        self.record, self.runs = record, runs


def shrink(trials: Trials) -> None:
    """Each finding goes to `trials`. Raises `NeverFailed`, and `OverBudget`."""
    document = settings.pinned(_with_settings(trials))
    every = frozenset(settings.settings_of(document))
    evidence = Evidence(trials.original, document, trials.subject.results.cases)
    trials.say(f"settings that could be plainer: {len(every)}; other cells that tell something: {evidence.cells}")
    tried_with = functools.partial(_tried_with, trials, document)
    if not (evidence.unlikely and tried_with(every - evidence.unlikely) is Likeness.SAME):
        _first_failure(trials, document)
    while True:
        if trials.tries > 1:  # What passed once shows nothing.
            evidence.healthy.clear()
        settings.fewest(settings.settings_of(trials.best.document), evidence, tried_with)
        requests = RequestTrials(trials)
        requests.shrink()
        if not trials.allow_for(_confirmed(trials, requests)):
            break
    where = layers.locate(trials) if trials.best.tried.record.status == "wrong_output" else None
    trials.amend(where=where, is_final=True)


def _with_settings(trials: Trials) -> CaseResult:
    """Older results have none, and a run gives them."""
    record = trials.original if trials.original.settings else trials.whole(None, "as its matrix has it").record
    if not record.settings:
        raise NeverFailed(record, runs=1)
    return record


def _first_failure(trials: Trials, document: Document) -> None:
    original, tally = trials.original, Tally()
    was_flaky = any(each.status != original.status for each in original.attempts if not each.shortcuts)
    while tally.runs < (RUNS_OF_A_FLAKY_CASE if was_flaky or tally.failed < tally.runs else 1):
        tried = trials.whole(document, "with every setting", isolated=bool(tally.runs))
        if tally.add(trials.likeness(tried) is Likeness.SAME):
            trials.improve(Finding(document, tried, tally))
        elif tried.record.status in ("skipped", "blocked"):
            break
    if not tally.failed:
        raise NeverFailed(tried.record, tally.runs)
    trials.allow_for(tally)


def _tried_with(trials: Trials, whole: Document, chosen: Chosen) -> Likeness:
    document, tally = settings.with_only(whole, chosen), Tally()
    current = settings.settings_of(trials.found.document if trials.found else whole)
    like = Likeness.HEALTHY
    while like is Likeness.HEALTHY and tally.runs < trials.tries:
        tried = trials.whole(document, f"without {', '.join(str(each) for each in current if each not in chosen)}")
        like = trials.likeness(tried)
        if tally.add(like is Likeness.SAME):
            trials.improve(Finding(document, tried, tally))
    return like


def _confirmed(trials: Trials, requests: RequestTrials) -> Tally:
    """How often the best finding fails on fresh engines."""
    best, tally = trials.best, trials.best.tally
    while tally.runs < (RUNS_OF_A_FLAKY_CASE if trials.tries > 1 or tally.is_flaky else CONFIRMATIONS):
        if best.is_replay:
            requests.afresh(best.details.actions(), tally)
        else:
            tally.add(trials.likeness(trials.whole(best.document, "once more")) is Likeness.SAME)
    return tally
