"""The `image` workload: one question about each of two pictures."""

from __future__ import annotations

from pathlib import Path

from harness import Findings, Settings, Transcript, Trial, Workload, judge_tokens, swapped_media


class Image(Workload):
    name = "image"
    requests = Path(__file__).with_name("requests.py")
    output = Transcript
    task = "image"
    model = "HuggingFaceTB/SmolVLM-256M-Instruct"
    exercises = ("mm_encoder_attn_backend",)

    def is_called_for(self, settings: Settings) -> bool:
        """Every case calls for it, and `task` leaves it out for a model of another kind."""
        return True

    def options(self, settings: Settings) -> int:
        return settings.workload.seed

    def judge(self, output: Transcript, trial: Trial) -> Findings:
        return judge_tokens(output, trial, controls=swapped_media)
