"""The `audio` workload: Whisper transcribes two sounds."""

from __future__ import annotations

from pathlib import Path

from harness import Findings, Settings, Transcript, Trial, Workload, judge_tokens, swapped_media


class Audio(Workload):
    name = "audio"
    requests = Path(__file__).with_name("requests.py")
    output = Transcript
    task = "audio"
    model = "openai/whisper-tiny"
    # The server's transcription API gives neither tokens nor logprobs.
    entrypoints = ("offline",)

    def is_called_for(self, settings: Settings) -> bool:
        """Every case calls for it, and `task` leaves it out for a model of another kind."""
        return True

    def judge(self, output: Transcript, trial: Trial) -> Findings:
        return judge_tokens(output, trial, controls=swapped_media)
