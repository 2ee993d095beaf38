"""The `lora` workload: two adapters and the base model, side by side in one batch."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from harness import Control, Findings, Sample, Settings, Transcript, Trial, Workload, judge_tokens

from .requests import TOGETHER


class Lora(Workload):
    name = "lora"
    requests = Path(__file__).with_name("requests.py")
    output = Transcript
    engine = {"enable_lora": True, "max_loras": 2}
    exercises = ("enable_lora",)

    def is_called_for(self, settings: Settings) -> bool:
        return self.is_switched_on(settings)

    def options(self, settings: Settings) -> int:
        return settings.workload.seed

    def judge(self, output: Transcript, trial: Trial) -> Findings:
        return judge_tokens(output, trial, controls=_ignored_or_swapped)


def _ignored_or_swapped(samples: Sequence[Sample]) -> list[Control]:
    """Each adapter's output must be wrong for the base model, and wrong for the other adapter."""
    by_adapter = {sample.request.adapter: sample for sample in reversed(samples) if sample.step == TOGETHER}
    return [
        Control.of(sample, "under the other adapter" if other else "with its adapter ignored", adapter=other)
        for adapter, sample in by_adapter.items()
        for other in by_adapter
        if adapter and other != adapter
    ]
