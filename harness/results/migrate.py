"""Brings results that an earlier release stored up to date, as they are read.

`store` passes every case through here, so that no other module needs to know what an earlier release wrote. A new field
needs nothing here if its default is true of old results. A step here only adds to a case, and never removes from it.
"""

from __future__ import annotations

from harness.matrix.vocabulary import WORKING
from harness.results.record import CaseResult


def migrate(case: CaseResult) -> None:
    """Fill in the fields that the case's release did not have, where their values are certain."""
    if case.status in WORKING and case.judgement and not case.workloads:
        # Release 23acbb1 had one workload and one entrypoint, and so it recorded neither.
        case.workloads = ["text"]
        case.evidence.setdefault("entrypoint", "offline")
