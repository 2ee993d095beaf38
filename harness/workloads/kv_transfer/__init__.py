"""The `kv_transfer` workload, which every case with a prefill and a decode engine runs last.

A workload is a set of requests and the check of their output. A case is one test of a matrix. `judge_tokens` compares
the output with a trusted model's logprobs. The prefill engine must also free the blocks that it held for a transfer.
"""

from __future__ import annotations

from pathlib import Path

from harness import Findings, Settings, Transcript, Trial, Workload, judge_tokens

from .requests import USAGE


class KvTransfer(Workload):
    name = "kv_transfer"
    requests = Path(__file__).with_name("requests.py")
    output = Transcript
    exercises = ("kv_transfer_config",)
    """The engine arguments whose features this workload tests."""
    runs_last = True

    def is_called_for(self, settings: Settings) -> bool:
        return settings.roles is not None

    def skip_reason(self, settings: Settings) -> str | None:
        return None if settings.roles else "the workload kv_transfer needs a prefill and a decode engine under 'roles'"

    def options(self, settings: Settings) -> int:
        return settings.workload.seed

    def judge(self, output: Transcript, trial: Trial) -> Findings:
        return judge_tokens(output, trial) | _judge_held_blocks(output)


def _judge_held_blocks(transcript: Transcript) -> Findings:
    """A prefill engine that keeps blocks for ever runs out of them, and then serves nobody."""
    for step, share in transcript.evidence[USAGE].items():
        if share is None:
            return Findings(steps_not_run={step: "the prefill engine's use of its cache could not be read"})
        if share:
            message = f"{step}: the prefill engine still holds {share:.2%} of its KV cache, and runs no request"
            return Findings.wrong_output(message, type="BlocksNotFreed")
    return Findings()
