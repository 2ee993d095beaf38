"""The `kv_offload` workload: prompts leave the device's KV cache, and must come back right through a connector.

A workload is a set of requests and the check of their output. A case is one test of a matrix. `judge_tokens` compares
the output with a trusted model's logprobs. The harness itself counts the tokens that the connector loaded.
"""

from __future__ import annotations

from pathlib import Path

from harness import Findings, Settings, Transcript, Trial, Workload, judge_tokens


class KvOffload(Workload):
    name = "kv_offload"
    requests = Path(__file__).with_name("requests.py")
    output = Transcript
    exercises = ("kv_transfer_config", "kv_offloading_size")
    """The engine arguments whose features this workload tests."""

    def is_called_for(self, settings: Settings) -> bool:
        """A case that names no workload runs this one if its only engine has an argument in `exercises`."""
        return self.is_switched_on(settings) and not settings.roles

    def skip_reason(self, settings: Settings) -> str | None:
        if self.is_called_for(settings):
            return None
        return f"the workload kv_offload needs one engine with {' or '.join(self.exercises)}"

    def options(self, settings: Settings) -> int:
        return settings.workload.seed

    def judge(self, output: Transcript, trial: Trial) -> Findings:
        return judge_tokens(output, trial)
