"""The `lora` workload: two adapters and the base model, side by side in one batch.

A workload is a set of requests and the check of their output. A case is one test of a matrix. `judge_tokens` compares
the output with a trusted model's logprobs. A sample is one generated sequence. A `Control` is a sample that is checked
as if it had had another adapter, and must then fail.
"""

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
    """The engine arguments that it needs, unless the case sets other values."""
    exercises = ("enable_lora",)
    """The engine arguments whose features this workload tests."""

    def is_called_for(self, settings: Settings) -> bool:
        """A case that names no workload runs this one if it switches on an argument in `exercises`."""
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
