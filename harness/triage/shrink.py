"""Finds the smallest settings and requests with which a stored case still fails.

This is delta debugging: parts are removed for as long as the failure remains. The settings go first, and each proposal
for them needs a new vLLM engine. The requests follow, and their proposals can usually share an engine.

A stored case is one test in the results of an earlier run. A proposal is a smaller version of it, and a reproduction is
a version that failed in the same way. A run is healthy if it works and the failure is gone. A `document` is a matrix of
one case, as plain data.
"""

from __future__ import annotations

import functools

from harness.results.record import CaseResult
from harness.triage import layers, settings
from harness.triage.outcome import Outcome
from harness.triage.request_shrinker import RequestShrinker
from harness.triage.session import RUNS_OF_A_FLAKY_CASE, FailureCount, Reproduction, ShrinkSession
from harness.triage.settings import KnownOutcomes, SettingSet
from harness.triage.stored_case import MatrixDocument

CONFIRMATIONS = 2
"""The result runs on this many fresh engines. One run could not show that the failure is flaky."""


class NotReproduced(Exception):
    """The stored failure did not happen again in `runs` runs. `record` is the result of the last one."""

    def __init__(self, record: CaseResult, runs: int) -> None:
        self.record, self.runs = record, runs


def shrink(session: ShrinkSession) -> None:
    """Run the whole search. Each smaller failure goes to `session` at once, so an interruption loses nothing.

    If the failure turns out to be flaky, the search is repeated with several tries for each proposal. Raises
    `NotReproduced` if the case does not fail as it did, and `OverBudget` when the time is up.
    """
    document = settings.with_explicit_modes(_record_with_settings(session))
    all_settings = frozenset(settings.settings_of(document))
    known = KnownOutcomes(session.original, document, session.stored.results.cases)
    session.say(
        f"settings that could be dropped: {len(all_settings)}; "
        f"other cells with useful results: {known.informative_cases}"
    )
    try_settings = functools.partial(_try_settings, session, document)
    # The stored run's other cases (cells) may have failed alike without some settings. Try without those first.
    if not (known.unlikely and try_settings(all_settings - known.unlikely) is Outcome.SAME_FAILURE):
        _reproduce_with_all_settings(session, document)
    while True:
        if session.tries > 1:  # The failure is flaky, so a single healthy run proves nothing.
            known.healthy.clear()
        settings.needed_settings(settings.settings_of(session.best.document), known, try_settings)
        shrinker = RequestShrinker(session)
        shrinker.shrink()
        if not session.adapt_to_flakiness(_confirm(session, shrinker)):
            break
    layer_report = layers.compare_layers(session) if session.best.result.record.status == "wrong_output" else None
    session.update_best(layer_report=layer_report, is_final=True)


def _record_with_settings(session: ShrinkSession) -> CaseResult:
    """The stored result, or the result of a new run if the stored one was written without the case's settings."""
    record = session.original if session.original.settings else session.run_case(None, "from the matrix file").record
    if not record.settings:
        raise NotReproduced(record, runs=1)
    return record


def _reproduce_with_all_settings(session: ShrinkSession, document: MatrixDocument) -> None:
    """Get the session's first reproduction, or raise `NotReproduced`.

    If the case is known to be flaky, or does not fail at once, it runs several times to measure how often it fails.
    """
    original, failures = session.original, FailureCount()
    # An attempt with a shortcut, such as a shared engine, may have ended differently because of that shortcut.
    was_flaky = any(each.status != original.status for each in original.attempts if not each.shortcuts)
    while failures.runs < (RUNS_OF_A_FLAKY_CASE if was_flaky or failures.failed < failures.runs else 1):
        result = session.run_case(document, "with every setting", isolated=bool(failures.runs))
        if failures.add(session.outcome_of(result) is Outcome.SAME_FAILURE):
            session.set_best(Reproduction(document, result, failures))
        elif result.record.status in ("skipped", "blocked"):
            break
    if not failures.failed:
        raise NotReproduced(result.record, failures.runs)
    session.adapt_to_flakiness(failures)


def _try_settings(session: ShrinkSession, whole: MatrixDocument, chosen: SettingSet) -> Outcome:
    """Run the case with only the `chosen` settings. A healthy run is repeated, up to `session.tries` runs in all."""
    document, failures = settings.with_only(whole, chosen), FailureCount()
    current = settings.settings_of(session.reproduction.document if session.reproduction else whole)
    outcome = Outcome.HEALTHY
    while outcome is Outcome.HEALTHY and failures.runs < session.tries:
        result = session.run_case(document, f"without {', '.join(str(each) for each in current if each not in chosen)}")
        outcome = session.outcome_of(result)
        if failures.add(outcome is Outcome.SAME_FAILURE):
            session.set_best(Reproduction(document, result, failures))
    return outcome


def _confirm(session: ShrinkSession, shrinker: RequestShrinker) -> FailureCount:
    """Run the best reproduction on fresh engines until there are enough runs, and return how often it failed."""
    best, failures = session.best, session.best.failures
    while failures.runs < (RUNS_OF_A_FLAKY_CASE if session.tries > 1 or failures.is_flaky else CONFIRMATIONS):
        if best.is_replay:
            shrinker.run_on_fresh_engine(best.details.actions(), failures)
        else:
            failures.add(session.outcome_of(session.run_case(best.document, "once more")) is Outcome.SAME_FAILURE)
    return failures
