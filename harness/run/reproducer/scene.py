"""All that is known of one try, beyond its record."""

from __future__ import annotations

from dataclasses import dataclass

from harness.child.protocol.actions import Action
from harness.judging.findings import Findings
from harness.run.models import Fetched
from harness.run.observing.observation import Observation
from harness.run.planning.plan import Plan


class NoScript(Exception):
    """Says why vLLM alone cannot show this."""


@dataclass(frozen=True)
class Scene:
    plan: Plan
    models: Fetched
    observation: Observation
    findings: Findings

    def actions(self) -> tuple[Action, ...]:
        """What was done to the engine, up to the end of the step that gave wrong output."""
        done, wrong = self.observation.actions, self.findings.wrong
        steps = [action.step for action in done]
        return done[: len(steps) - steps[::-1].index(wrong.step)] if wrong and wrong.step in steps else done
