"""Runs a workload again and again on one engine, for as long as the workload asks. That is how a soak works.

Each round is judged while the engine waits, and is then forgotten, so the harness's memory does not grow. The last
round decides the result. If a round fails, it is the last, and the reproducing script repeats only that round.

A case is one test of a matrix. A workload is a set of requests and the check of their output. The reference is the
trusted model that the output is compared with.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace

from harness.child.protocol.engine import WorkloadSpec
from harness.judging.findings import Findings
from harness.run.context import Context
from harness.run.kinds.workloads import CaseWorkloads
from harness.run.observing.observation import Observation


class Rounds:
    def __init__(self, workloads: CaseWorkloads, judge: Callable[[Observation], Findings]) -> None:
        """`judge` must not need the engine's device."""
        self._workloads, self._judge = workloads, judge
        self._end: float | None = None
        self._is_over = False
        self.findings = Findings()
        """What the earlier rounds add to the findings of the last one."""

    def more_work(self, context: Context, observation: Observation) -> list[WorkloadSpec]:
        """The work of the next round, or none. The case's other workloads run in the first round and in the last."""
        assert self._workloads.repeated is not None
        workload, seconds = self._workloads.repeated
        produced = next((each for each in observation.outputs if each.workload == workload.name), None)
        if self._is_over or produced is None or produced.cannot_exercise:
            return []
        self._end = self._end or time.monotonic() + seconds
        findings = self._judge(observation)
        if findings.wrong or findings.leak:
            return []
        self.findings |= Findings(fallbacks=findings.fallbacks)
        if findings.unjudged or workload.name in findings.steps_not_run:
            reason = "the reference could not judge them while the engine ran, so only the last round's tokens were"
            self.findings |= Findings(steps_not_run={"earlier rounds": reason}, unverified=("earlier rounds",))
        options = self._workloads.next_options(workload, produced)
        self._is_over = time.monotonic() >= self._end
        work = [
            replace(each, options=options) if each.name == workload.name else each for each in self._workloads.job.work
        ]
        return [each for each in work if self._is_over or each.name == workload.name]
