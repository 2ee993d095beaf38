"""The `text` workload: greedy generation with logprobs, aimed at the edges of the engine's configuration."""

from __future__ import annotations

from pathlib import Path

from harness import Findings, Settings, Transcript, Trial, Workload, judge_tokens

from .acceptance import judge_acceptance
from .coverage import judge_coverage


class Text(Workload):
    name = "text"
    requests = Path(__file__).with_name("requests.py")
    output = Transcript

    def is_called_for(self, settings: Settings) -> bool:
        return True

    def options(self, settings: Settings) -> object:
        workload = settings.workload
        return {"seed": workload.seed, "prompts": workload.prompts, "preempt": settings.prove.preemption}

    def judge(self, output: Transcript, trial: Trial) -> Findings:
        return judge_tokens(output, trial) | judge_acceptance(output, trial) | judge_coverage(output, trial)
