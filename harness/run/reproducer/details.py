"""What is known about one run of a test, beyond its stored result.

A script that reproduces the failure is written from this. So is the smaller failing test that `shrink` looks for.
"""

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
    """How the test was to be run: its settings, its hardware and its engine arguments."""
    models: FetchedModels
    observation: Observation
    """What the engine's process reported."""
    findings: Findings
    """What the checks found, such as wrong output."""

    def actions(self) -> tuple[Action, ...]:
        """The recorded calls to the engine. For wrong output, they end with the last call that is needed to show it.

        That is the last call of the step (a named group of requests) with the wrong output. If `wrong.judge` is None,
        the check needs every step of its workload.
        """
        actions, wrong = self.observation.actions, self.findings.wrong
        if not (wrong and wrong.workload):
            return actions
        needed = [
            number
            for number, action in enumerate(actions)
            if action.workload == wrong.workload.name and (action.step == wrong.step or not wrong.judge)
        ]
        return actions[: needed[-1] + 1] if needed else actions
