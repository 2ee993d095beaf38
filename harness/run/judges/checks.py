"""The user's own checks judge for themselves."""

from __future__ import annotations

from harness.child.workloads.checks import Checked
from harness.judging.findings import Findings
from harness.matrix.schema.settings import Settings
from harness.results.record import Cause
from harness.run.check import Check
from harness.run.judges.protocol import Trial, Workload


class Checks(Workload):
    name = "checks"
    requests = "checks"
    output = list[Checked]
    task = None

    def is_called_for(self, settings: Settings) -> bool:
        return bool(settings.checks)

    def options(self, settings: Settings) -> list[str]:
        return settings.checks

    def judge(self, output: list[Checked], trial: Trial) -> Findings:
        outcomes = {each.step: "passed" if each.complaint is None else "failed" for each in output}
        findings = Findings(evidence={"checks": {**outcomes}})
        for each in output:
            if each.complaint is not None:
                message = f"{each.step}: {each.complaint}"
                cause = Cause(
                    type="AssertionError", message=message, phase="generate", step=each.step, traceback=each.traceback
                )
                findings |= Findings(wrong=cause, check=Check(""))  # A script runs the function itself.
        return findings
