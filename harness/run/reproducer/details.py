"""What is known about one run of a test, beyond its stored result.

A script that reproduces the failure is written from this. So is the smaller failing test that `shrink` looks for.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace

from harness.child.protocol.transcript import Action
from harness.judging.findings import Findings, WrongOutput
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

    @functools.cached_property
    def wrong(self) -> WrongOutput | None:
        """The wrong output, if any. Its `judge` is None unless recorded calls can give the output of its step again.

        A step is a named group of requests. The action `llm` means that the workload used vLLM's object directly.
        """
        wrong = self.findings.wrong
        if not (wrong and wrong.workload):
            return wrong
        own = [action for action in self.observation.actions if action.workload == wrong.workload.name]
        can_repeat = any(action.step == wrong.step for action in own) and all(action.method != "llm" for action in own)
        return wrong if can_repeat else replace(wrong, judge=None)

    def is_judged(self, action: Action) -> bool:
        """Whether the check that found wrong output needs this call's answer. Without `wrong.judge` it needs all."""
        wrong = self.wrong
        if not (wrong and wrong.workload):
            return False
        return action.workload == wrong.workload.name and (action.step == wrong.step or not wrong.judge)

    def actions(self) -> tuple[Action, ...]:
        """The calls to the engine to repeat. For wrong output, they end with the last call that `is_judged`."""
        actions: list[Action] = []
        for action in self.observation.actions:
            if action.method != "refused":
                actions.append(action)
            elif action is not self.observation.actions[-1] or not self.observation.failure:
                # The workload caught this refusal and went on. A script would stop at it.
                actions.pop()
        judged = [number for number, action in enumerate(actions) if self.is_judged(action)]
        return tuple(actions[: judged[-1] + 1] if judged else actions)
