"""The symbol, word and colour that every report shows for a status, and the marks that go beside it.

A mark is a short caveat, such as `flaky` or `simulated`. The code also calls it a note. A tone is the name of a
colour, and a CSS class on the page.

A case is one test: one combination of a matrix's values. Its status says what vLLM did, and its `outcome` is pytest's,
which also depends on what the matrix expects. "No verdict" means that the case was not really tested. A workload is a
set of requests, and the judge is the code that checks their output. The baseline is the earlier results to compare
with.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from harness.matrix.vocabulary import FAILING, WORKING
from harness.results.reading import (
    DisplayStatus,
    changed_values,
    display_status,
    is_red,
    is_slower,
    is_unverified,
    was_cut_off,
)
from harness.results.record import OTHER_WORKLOADS, Attempt, CaseResult

# Each symbol is one terminal column wide, and none has an emoji form. Totals and legends follow this order.
SYMBOLS: dict[DisplayStatus, str] = {
    "supported": "✓",
    "unverified": "?",
    "fallback": "↳",
    "rejected": "⊘",
    "wrong_output": "≠",
    "crashed": "✗",
    "timeout": "◷",
    "out_of_memory": "▲",
    "leaked": "◆",
    "blocked": "■",
    "skipped": "○",
    "not_run": "…",
}
WORDS: dict[DisplayStatus, str] = {status: status.replace("_", " ") for status in SYMBOLS}
MEANINGS: dict[DisplayStatus, str] = {
    "supported": "ran as requested, and the output is right",
    "unverified": "no fault was found, but something that the case requested was not proven to work",
    "fallback": "the output is right, but something else ran than was requested",
    "rejected": "refused on purpose: while configuring or building, or at the first such request",
    "wrong_output": "ran, and the result is wrong",
    "crashed": "an exception, a signal, or an exit with no result",
    "timeout": "a phase passed its deadline",
    "out_of_memory": "memory ran out",
    "leaked": "the output is right, but memory did not come back, or kept growing in a soak",
    "blocked": "no verdict: the device, the model or the platform was not available, or the harness failed",
    "skipped": "no verdict: the hardware, capability or package is absent",
    "not_run": "no verdict: selected, but never finished",
}
NOTES = {
    "unexpected": "it works, but not as the matrix expects, so it failed the run",
    "known failure": "the matrix expects this failure",
    "expected": "the matrix expects this refusal",
    "unverified": "something that the case requested was not proven to work",
    "flaky": "it passed only on a retry",
    "slower": "a time or the peak memory was worse than the baseline's by more than the threshold, in two measurements",
    "only alone": "it failed on an engine that also ran other workloads, and passed on one of its own",
    "simulated": "the device is simulated, so this says nothing of any hardware",
    "cut off": "it was running when the time budget or the run ended; it goes first next time",
    "batches without a graph": "vLLM's default sizes leave some batch of up to max_num_seqs without its graph",
    "contract": "a plugin's code ran without its hardware",
    "stubbed": "the matrix replaced a module or attribute",
    "config only": "the configuration was resolved, and no engine was built",
    "call only": "a function was called, and no engine was built",
    "judged less strictly": "the output was checked by less than the default judge",
    "partial workload": "a step of the workload could not be run in full",
    "expectation from source": "the expectation comes from reading the code alone",
    "missing": "an earlier night has this case, and these results lack it",
}
"""Every mark, with its meaning."""
TONES = {
    "supported": "supported",
    "unverified": "unverified",
    "fallback": "fallback",
    "rejected": "rejected as expected",
    "known": "known failure",
    "bad": "failed",
    "blocked": "blocked",
    "skipped": "skipped",
    "not_run": "not run",
}
"""Every colour that `tone` gives, with its name in a legend."""


def symbol(case: CaseResult) -> str:
    return SYMBOLS[display_status(case)]


def word(case: CaseResult) -> str:
    return WORDS[display_status(case)]


def count_statuses(cases: Iterable[CaseResult]) -> dict[DisplayStatus, int]:
    """Return how many cases have each status that occurs. An unverified case is counted apart from supported."""
    counts = Counter(map(display_status, cases))
    return {status: counts[status] for status in SYMBOLS if counts[status]}


def caveats(case: CaseResult) -> list[str]:
    """Return the case's marks. Show them wherever its status is shown."""
    applies = {
        "unexpected": case.status in WORKING and case.outcome in ("failed", "error"),
        "known failure": case.outcome == "xfailed",
        "expected": case.status == "rejected" and case.outcome == "passed",
        # A `supported` case shows "unverified" in place of its status, and needs no mark that repeats it.
        "unverified": case.unverified and case.status != "supported",
        "flaky": case.flaky,
        "slower": is_slower(case),
        "only alone": case.status in WORKING and any(map(_failed_after_other_workloads, case.attempts)),
        "simulated": case.simulated,
        "cut off": was_cut_off(case),
        "batches without a graph": case.evidence.get("batches_without_graph"),
        "contract": case.contract,
        "stubbed": case.stubs,
        "config only": case.stage == "config",
        "call only": case.stage == "call" and not case.contract,
        "judged less strictly": case.judgement and case.judgement.weaker,
        "partial workload": case.steps_not_run and case.status in WORKING,
        "expectation from source": case.expected and case.expected.basis == "source",
    }
    return [note for note, is_true in applies.items() if is_true]


def _failed_after_other_workloads(attempt: Attempt) -> bool:
    return OTHER_WORKLOADS in attempt.shortcuts and attempt.status in FAILING


def tone(case: CaseResult) -> str:
    """Return the case's colour, as a key of `TONES`. A case that failed its run is red, whatever its status."""
    if (is_red(case) and case.status != "blocked") or is_slower(case):
        return "bad"
    return "known" if case.outcome == "xfailed" else display_status(case)


def how_far(case: CaseResult) -> str:
    """Say how far a case got if the run ended during it, such as `in the build phase, after 95 s`. Else empty."""
    return f"in the {case.cause.phase} phase, after {case.duration:,.0f} s" if case.cause and was_cut_off(case) else ""


def ran_instead(case: CaseResult) -> list[str]:
    """Return what ran in place of the request, such as `cudagraph NONE`. Empty unless the case is a fallback."""
    if case.status != "fallback":
        return []
    changed = {key: f"{key.removesuffix('_mode')} {value}" for key, value in changed_values(case).items()}
    return [changed.get(line.partition(":")[0], line) for line in case.fallbacks]


def not_proven(case: CaseResult) -> str:
    """Say what an unverified case did not prove, such as `not proven: cpu_offload_gb`. Otherwise empty."""
    return f"not proven: {', '.join(case.unverified)}" if is_unverified(case) else ""
