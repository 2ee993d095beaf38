"""Brings results that an earlier release stored up to date, as they are read.

`store` passes each case (test) through here, so no other module needs to know what an earlier release wrote. A new
field needs nothing here if its default is true of old results. A migration only adds to a case, and never removes.
"""

from __future__ import annotations

from harness.matrix.vocabulary import WORKING
from harness.results.record import CaseResult


def migrate(case: CaseResult) -> None:
    """Fill in the fields that the case's release did not have, where their values are certain."""
    if case.status in WORKING and case.judgement and not case.workloads:
        # The case's output was checked and right, but no workload (set of requests) is named. The release at commit
        # 23acbb1 always sent text prompts through `vllm.LLM`, so it recorded neither the workload nor the entrypoint.
        case.workloads = ["text"]
        case.evidence.setdefault("entrypoint", "offline")
