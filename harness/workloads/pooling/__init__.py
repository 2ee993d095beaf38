"""The `pooling` workload: embeddings, class scores or cross-encoder scores, whichever the model gives.

A workload is a set of requests and the check of their output. A case is one test of a matrix. `judge_vectors` compares
each vector with a trusted model's.
"""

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
    """The model of a case that names this workload and no model."""
    exercises = ("pooler_config.pooling_type", "pooler_config.seq_pooling_type")
    """The engine arguments whose features this workload tests."""

    def is_called_for(self, settings: Settings) -> bool:
        """A case that names no workload runs this one, provided that its model supports `task`."""
        return True

    def options(self, settings: Settings) -> int:
        return settings.workload.seed

    def judge(self, output: Transcript, trial: Trial) -> Findings:
        return judge_vectors(output, trial)
