"""The `speed` workload times an engine. Its output is checked too, since the speed of wrong output means nothing.

A workload is a set of requests and the check of their output. `judge_tokens` compares the output with a trusted model's
logprobs. `figures_of` works out the throughput and the latencies.
"""

from __future__ import annotations

from pathlib import Path

from harness import Findings, Settings, Trial, Workload, judge_tokens

from .figures import figures_of
from .requests import Timed


class SpeedWorkload(Workload):
    name = "speed"
    requests = Path(__file__).with_name("requests.py")
    output = Timed
    is_timed = True
    """Other tests are kept off the host while this one measures."""

    def options(self, settings: Settings) -> object:
        return {"batch_sizes": settings.speed.batch_sizes, "seed": settings.workload.seed}

    def judge(self, output: Timed, trial: Trial) -> Findings:
        return judge_tokens(output.transcript, trial) | figures_of(output, trial)
