"""The judges of the `image` and `audio` workloads."""

from __future__ import annotations

from collections.abc import Sequence

from harness.child.workloads.engine import Generated
from harness.judging.findings import Findings
from harness.matrix.schema.settings import Settings
from harness.run.judges import scoring
from harness.run.judges.features import Feature
from harness.run.judges.protocol import Trial
from harness.run.judges.samples import Sample
from harness.run.judges.scoring import Contrast


class _Media(Feature):
    output = Generated

    def is_called_for(self, settings: Settings) -> bool:
        """By the model, which `task` sees to."""
        return True

    def judge(self, output: Generated, trial: Trial) -> Findings:
        return scoring.judge(output, trial, contrasts=_with_the_other_input)


class Image(_Media):
    name = "image"
    requests = "image"
    task = "image"
    model = "HuggingFaceTB/SmolVLM-256M-Instruct"
    exercises = ("mm_encoder_attn_backend",)


class Audio(_Media):
    name = "audio"
    requests = "audio"
    task = "audio"
    model = "openai/whisper-tiny"
    entrypoints = ("offline",)  # The transcription API gives neither tokens nor logprobs.


def _with_the_other_input(found: Sequence[Sample]) -> list[Contrast]:
    by_medium = {medium: sample for sample in reversed(found) if (medium := sample.request.medium)}
    return [
        Contrast.of(sample, f"for the other {other.kind} input", medium=other)
        for medium, sample in by_medium.items()
        for other in by_medium
        if other != medium
    ]
