"""A broken drafter still gives right text. Only the share of its drafts that were accepted shows it."""

from __future__ import annotations

import itertools

from harness.child.protocol.engine import Counts
from harness.child.workloads.engine import Generated
from harness.child.workloads.text_plan import REPEATED
from harness.judging.findings import Findings
from harness.results.record import Cause, Values
from harness.run.check import Check
from harness.run.judges.protocol import Trial


def judge(generated: Generated, trial: Trial) -> Findings:
    proof = trial.settings.prove
    repeated = _on_repeated_text(generated)
    evidence: Values = {
        "repeat_draft_tokens": repeated.draft_tokens,
        "repeat_accepted_tokens": repeated.accepted_tokens,
    }
    overall = trial.read_back.counts
    unreadable = bool(trial.configuration.drafts) and overall.draft_tokens is None
    findings = Findings(evidence=evidence)
    for key, least, counts, step in (
        ("acceptance_rate", proof.acceptance_rate, overall, None),
        ("repeat_acceptance_rate", proof.repeat_acceptance_rate, repeated, REPEATED),
    ):
        if least is not None:
            findings |= Findings(unverified=(key,)) if unreadable else _at_least(least, counts, step)
    return findings


def _at_least(least: float, counts: Counts, step: str | None) -> Findings:
    drafted, accepted = counts.draft_tokens or 0, counts.accepted_tokens or 0
    if drafted and accepted / drafted >= least:
        return Findings()
    where = f" on {step}" if step else ""
    message = f"{accepted} of {drafted} draft tokens were accepted{where}, and the case needs {least:.0%}"
    cause = Cause(type="LowAcceptance", message=message, phase="generate", step=step)
    code = f"check_acceptance(drafts(engine, metric), {'earlier' if step else (0, 0)}, least={{}})"
    return Findings(wrong=cause, check=Check(code, (least,), before="earlier = drafts(engine, metric)"))


def _on_repeated_text(generated: Generated) -> Counts:
    """Each call has vLLM's running totals."""
    for before, call in itertools.pairwise(generated.calls):
        if call.step == REPEATED and call.counts.draft_tokens is not None:
            return Counts(
                draft_tokens=call.counts.draft_tokens - (before.counts.draft_tokens or 0),
                accepted_tokens=(call.counts.accepted_tokens or 0) - (before.counts.accepted_tokens or 0),
            )
    return Counts()
