"""The `checks` workload runs the user's own functions, which judge the engine with `assert`.

A workload is a set of requests and the check of their output. A case is one test of a matrix. It lists the functions
under `checks`. `Findings` are what the workload reports, and the report shows their `evidence` with the case.
"""

from __future__ import annotations

from pathlib import Path

from harness import Findings, Settings, Trial, Workload

from .requests import CheckOutcome


class Checks(Workload):
    name = "checks"
    requests = Path(__file__).with_name("requests.py")
    output = list[CheckOutcome]
    task = None
    """Any model will do."""
    runs_last = True
    """It runs after the other workloads whenever `is_called_for` is true, even if the case names only others."""

    def is_called_for(self, settings: Settings) -> bool:
        return bool(settings.checks)

    def skip_reason(self, settings: Settings) -> str | None:
        return None if settings.checks else "the case has no checks to run"

    def options(self, settings: Settings) -> list[str]:
        return settings.checks

    def judge(self, output: list[CheckOutcome], trial: Trial) -> Findings:
        outcomes = {each.step: "passed" if each.failure is None else "failed" for each in output}
        findings = Findings(evidence={"checks": outcomes})
        for each in output:
            if each.failure is not None:
                details = {"type": "AssertionError", "traceback": each.traceback}
                findings |= Findings.wrong_output(each.failure, each.step, **details)
        return findings
