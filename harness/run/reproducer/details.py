"""What is known about one attempt beyond its stored result. A script and `shrink` both start from this."""

from __future__ import annotations

from dataclasses import dataclass

from harness.child.protocol.transcript import Action
from harness.judging.findings import Findings
from harness.models import FetchedModels
from harness.run.observing.observation import Observation
from harness.run.planning.plan import Plan


class NoScript(Exception):
    """Says why a script cannot show this failure."""


@dataclass(frozen=True)
class AttemptDetails:
    plan: Plan
    models: FetchedModels
    observation: Observation
    findings: Findings

    def actions(self) -> tuple[Action, ...]:
        """What was done to the engine. For wrong output, it ends with the last action that is needed to show it."""
        actions, wrong = self.observation.actions, self.findings.wrong
        if not (wrong and wrong.workload):
            return actions
        needed = [
            number
            for number, action in enumerate(actions)
            if action.workload == wrong.workload.name and (action.step == wrong.step or not wrong.judge)
        ]
        return actions[: needed[-1] + 1] if needed else actions
