"""Judges speculative decoding. A broken drafter still gives right text, and only its acceptance rate is low.

`REPEATED` names the request whose prompt repeats itself, and `configuration.drafts` is the number of speculative
tokens. In `Findings`, `evidence` has numbers for the report, and `unverified` names what could not be checked.
"""

from __future__ import annotations

from collections.abc import Sequence

from harness import Batch, Findings, Transcript, Trial

from .plan import REPEATED


def judge_acceptance(transcript: Transcript, trial: Trial) -> Findings:
    """Compare the acceptance rates with the minimums that the test sets under `prove` in its matrix file."""
    overall = Findings()
    if problem := _too_low(transcript.batches, trial.settings.prove.acceptance_rate):
        overall = Findings.wrong_output(problem, type="LowAcceptance")
    accepted, drafted = _totals(transcript.of_step(REPEATED).batches)
    findings = Findings(evidence={"repeat_draft_tokens": drafted, "repeat_accepted_tokens": accepted})
    if trial.configuration.drafts and _totals(transcript.batches)[1] is None:
        # vLLM keeps no metrics, so no rate can be worked out.
        rates = ("acceptance_rate", "repeat_acceptance_rate")
        return findings | Findings(unverified=tuple(n for n in rates if getattr(trial.settings.prove, n) is not None))
    return findings | overall | _judge_repeated_text(transcript, trial)


def _judge_repeated_text(transcript: Transcript, trial: Trial) -> Findings:
    if problem := _too_low(transcript.of_step(REPEATED).batches, trial.settings.prove.repeat_acceptance_rate):
        return Findings.wrong_output(problem, REPEATED, type="LowAcceptance", judge=_judge_repeated_text)
    return Findings()


def _too_low(batches: Sequence[Batch], minimum: float | None) -> str | None:
    accepted, drafted = (count or 0 for count in _totals(batches))
    if minimum is None or (drafted and accepted / drafted >= minimum):
        return None
    return f"{accepted} of {drafted} draft tokens were accepted, and the case needs {minimum:.0%}"


def _totals(batches: Sequence[Batch]) -> tuple[int | None, int | None]:
    """The numbers of accepted tokens and of draft tokens. Both are None if vLLM did not count them."""
    counts = [batch.counts for batch in batches if batch.counts.draft_tokens is not None]
    if not counts:
        return None, None
    return sum(each.accepted_tokens or 0 for each in counts), sum(each.draft_tokens or 0 for each in counts)
