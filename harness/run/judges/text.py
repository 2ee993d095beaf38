"""The judge of the `text` workload."""

from __future__ import annotations

from harness.child.protocol.engine import TextOptions
from harness.child.workloads.engine import Generated
from harness.judging.findings import Findings
from harness.matrix.schema.settings import Settings
from harness.run.judges import acceptance, coverage, scoring
from harness.run.judges.protocol import Trial, Workload


class Text(Workload):
    name = "text"
    requests = "text"
    output = Generated

    def is_called_for(self, settings: Settings) -> bool:
        return True

    def options(self, settings: Settings) -> TextOptions:
        return TextOptions(settings.prove.preemption, settings.workload.prompts, settings.workload.seed)

    def judge(self, output: Generated, trial: Trial) -> Findings:
        return scoring.judge(output, trial) | acceptance.judge(output, trial) | coverage.judge(output, trial)
