"""The `pooling` workload: embeddings, class scores or cross-encoder scores, whichever the model gives."""

from __future__ import annotations

from pathlib import Path

from harness import Findings, Settings, Transcript, Trial, Workload

from .judge import judge_vectors


class PoolingWorkload(Workload):
    name = "pooling"
    requests = Path(__file__).with_name("requests.py")
    output = Transcript
    task = "pooling"
    model = "sentence-transformers/all-MiniLM-L6-v2"
    exercises = ("pooler_config.pooling_type", "pooler_config.seq_pooling_type")

    def is_called_for(self, settings: Settings) -> bool:
        """Every case calls for it, and `task` leaves it out for a model of another kind."""
        return True

    def options(self, settings: Settings) -> int:
        return settings.workload.seed

    def judge(self, output: Transcript, trial: Trial) -> Findings:
        return judge_vectors(output, trial)
