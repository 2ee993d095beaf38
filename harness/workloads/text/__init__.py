"""The `text` workload: greedy generation with logprobs, aimed at the edges of the engine's configuration.

A workload is a set of requests and the check of their output. A case is one test of a matrix. `judge_tokens` compares
the output with a trusted model's logprobs. `judge_acceptance` checks speculative decoding, and `judge_coverage` checks
that the requests reached those edges, such as a full context or a padded batch. If the model's weights are random,
`judge_parts` proves that they would show a fault.
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from harness import Findings, Prompts, Settings, Transcript, Trial, Workload, judge_parts, judge_tokens

from .acceptance import judge_acceptance
from .coverage import judge_coverage
from .plan import FULL


class Text(Workload):
    name = "text"
    requests = Path(__file__).with_name("requests.py")
    output = Transcript

    def is_called_for(self, settings: Settings) -> bool:
        """A case that names no workload runs this one, provided that its model generates text."""
        return True

    def options(self, settings: Settings) -> object:
        """What `run` in `requests.py` gets. `prompts` are the user's, and `preempt` asks it to force a preemption."""
        workload = settings.workload
        return {"seed": workload.seed, "prompts": workload.prompts, "preempt": settings.prove.preemption}

    def judge(self, output: Transcript, trial: Trial) -> Findings:
        named = trial.settings.workload.run
        if trial.configuration.max_model_len > Prompts.MAX_SCORED_TOKENS and (not named or "traffic" in named):
            # That workload goes to the end of the context, however long it is, and says so if it cannot.
            output = replace(output, steps_not_run={k: v for k, v in output.steps_not_run.items() if k != FULL})
        tokens = judge_tokens(output, trial, rules=lambda scored: judge_parts(scored, trial))
        return tokens | judge_acceptance(output, trial) | judge_coverage(output, trial)
