"""The `prompt_embeds` workload: the embeddings of a prompt must give what its tokens give.

A workload is a set of requests and the check of their output. A case is one test of a matrix. The engine gets only the
embeddings, and `judge_tokens` compares its output with a trusted model's logprobs for the tokens.
"""

from __future__ import annotations

from pathlib import Path

from harness import Findings, Settings, Transcript, Trial, Workload, judge_tokens


class PromptEmbeds(Workload):
    name = "prompt_embeds"
    requests = Path(__file__).with_name("requests.py")
    output = Transcript
    engine = {"enable_prompt_embeds": True}
    """The engine arguments that it needs, unless the case sets other values."""
    exercises = ("enable_prompt_embeds",)
    """The engine arguments whose features this workload tests."""

    def is_called_for(self, settings: Settings) -> bool:
        """A case that names no workload runs this one if it switches on an argument in `exercises`."""
        return self.is_switched_on(settings)

    def options(self, settings: Settings) -> int:
        return settings.workload.seed

    def judge(self, output: Transcript, trial: Trial) -> Findings:
        return judge_tokens(output, trial)
