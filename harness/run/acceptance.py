"""A broken drafter still gives right text. Only the share of its drafts that were accepted shows it."""

from __future__ import annotations

from harness.matrix.settings import Proof
from harness.results.record import CaseResult, Cause


def too_low(record: CaseResult, proof: Proof) -> Cause | None:
    """Why too few drafts were accepted, if so. A rate that cannot be read is noted as unverified."""
    overall = _below(record, proof.acceptance_rate, prefix="", where="")
    return overall or _below(record, proof.repeat_acceptance_rate, prefix="repeat_", where=" on repeated text")


def _below(record: CaseResult, least: float | None, prefix: str, where: str) -> Cause | None:
    if least is None:
        return None
    drafted = record.evidence[f"{prefix}draft_tokens"]
    accepted = record.evidence[f"{prefix}accepted_tokens"] or 0
    if drafted is None and record.effective.get("speculation", False) is None:
        record.unverified.append(f"{prefix}acceptance_rate")
        return None
    if isinstance(drafted, int) and isinstance(accepted, int) and drafted and accepted / drafted >= least:
        return None
    counts = f"{accepted} of {drafted or 0} draft tokens were accepted{where}"
    return Cause(type="LowAcceptance", message=f"{counts}, and the case needs {least:.0%}", phase="generate")
