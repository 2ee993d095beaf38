"""The `image` workload: one question about each of two pictures.

A workload is a set of requests and the check of their output. A case is one test of a matrix. `judge_tokens` compares
the output with a trusted model's logprobs. With `swapped_media`, each picture's output must also be wrong for the other
picture, which proves that the picture was used.
"""

from __future__ import annotations

from pathlib import Path

from harness import Findings, Settings, Transcript, Trial, Workload, judge_tokens, swapped_media


class Image(Workload):
    name = "image"
    requests = Path(__file__).with_name("requests.py")
    output = Transcript
    task = "image"
    model = "HuggingFaceTB/SmolVLM-256M-Instruct"
    """The model of a case that names this workload and no model."""

    def is_called_for(self, settings: Settings) -> bool:
        """A case that names no workload runs this one, provided that its model supports `task`."""
        return True

    def options(self, settings: Settings) -> int:
        return settings.workload.seed

    def judge(self, output: Transcript, trial: Trial) -> Findings:
        return judge_tokens(output, trial, controls=swapped_media)
