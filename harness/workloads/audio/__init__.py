"""The `audio` workload: Whisper transcribes two sounds.

A workload is a set of requests and the check of their output. A case is one test of a matrix. `judge_tokens` compares
the output with a trusted model's logprobs. With `swapped_media`, each sound's output must also be wrong for the other
sound, which proves that the sound was used.
"""

from __future__ import annotations

from pathlib import Path

from harness import Findings, Settings, Transcript, Trial, Workload, judge_tokens, swapped_media


class Audio(Workload):
    name = "audio"
    requests = Path(__file__).with_name("requests.py")
    output = Transcript
    task = "audio"
    model = "openai/whisper-tiny"
    """The model of a case that names this workload and no model."""
    # The server's transcription API gives neither tokens nor logprobs.
    entrypoints = ("offline",)

    def is_called_for(self, settings: Settings) -> bool:
        """A case that names no workload runs this one, provided that its model supports `task`."""
        return True

    def judge(self, output: Transcript, trial: Trial) -> Findings:
        return judge_tokens(output, trial, controls=swapped_media)
