"""The `structured_output` workload: output must fit a JSON schema, a regular expression, or a list of choices.

A workload is a set of requests and the check of their output. A case is one test of a matrix. `judge_tokens` compares
the output with a trusted model's logprobs. If they agree, it calls `rules` to check the grammars.
"""

from __future__ import annotations

from pathlib import Path

from harness import Findings, Settings, Transcript, Trial, Workload, judge_tokens

from .judge import judge_grammars


class StructuredOutput(Workload):
    name = "structured_output"
    requests = Path(__file__).with_name("requests.py")
    output = Transcript
    exercises = ("structured_outputs_config", "guided_decoding_backend")
    """The engine arguments whose features this workload tests."""

    def is_called_for(self, settings: Settings) -> bool:
        """A case that names no workload runs this one if it switches on an argument in `exercises`."""
        return self.is_switched_on(settings)

    def skip_reason(self, settings: Settings) -> str | None:
        if settings.reasoning_parser():
            return "with a reasoning parser a grammar starts after the reasoning, which these requests never end"
        return None

    def options(self, settings: Settings) -> int:
        return settings.workload.seed

    def judge(self, output: Transcript, trial: Trial) -> Findings:
        # If a grammar is wrongly applied to the request that has none, `judge_tokens` finds that.
        return judge_tokens(output, trial, rules=judge_grammars)
