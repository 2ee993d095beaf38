"""The judge of the `lora` workload."""

from __future__ import annotations

from collections.abc import Sequence

from harness.child.workloads import lora
from harness.child.workloads.engine import Generated
from harness.judging.findings import Findings
from harness.run.judges import scoring
from harness.run.judges.features import Feature
from harness.run.judges.protocol import Trial
from harness.run.judges.samples import Sample
from harness.run.judges.scoring import Contrast


class Lora(Feature):
    name = "lora"
    requests = "lora"
    output = Generated
    engine = {"enable_lora": True, "max_loras": 2}
    exercises = ("enable_lora",)

    def judge(self, output: Generated, trial: Trial) -> Findings:
        return scoring.judge(output, trial, contrasts=_ignored_or_swapped)


def _ignored_or_swapped(found: Sequence[Sample]) -> list[Contrast]:
    by_adapter = {sample.request.adapter: sample for sample in reversed(found) if sample.step == lora.TOGETHER}
    return [
        Contrast.of(sample, "under the other adapter" if other else "with its adapter ignored", adapter=other)
        for adapter, sample in by_adapter.items()
        for other in by_adapter
        if adapter and other != adapter
    ]
