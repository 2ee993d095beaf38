"""What every stage of one try at a case is given."""

from __future__ import annotations

from dataclasses import dataclass

from harness.run.hooks import CaseHooks
from harness.run.models import Fetched
from harness.run.plan import Plan
from harness.run.process.clock import Clock
from harness.run.process.log import Log
from harness.run.reuse.company import Company


@dataclass(frozen=True)
class Context:
    plan: Plan
    models: Fetched
    clock: Clock
    log: Log
    hooks: CaseHooks
    company: Company | None = None
    """The cells whose workloads run on the same engine."""
