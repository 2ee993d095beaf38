"""The `sampling` workload: random draws must fit the model's distribution, and each parameter must have its effect.

A workload is a set of requests and the check of their output. A case is one test of a matrix. `judge_tokens` compares
the output with a trusted model's logprobs. If they agree, it calls `rules` with the output and those logprobs.
"""

from __future__ import annotations

from pathlib import Path

from harness import Findings, ScoredSamples, Settings, Transcript, Trial, Workload, judge_tokens

from .draws import judge_draws
from .endings import judge_endings
from .penalties import judge_penalties
from .seeds import judge_seeds
from .truncation import judge_truncation


class Sampling(Workload):
    name = "sampling"
    requests = Path(__file__).with_name("requests.py")
    output = Transcript

    def is_called_for(self, settings: Settings) -> bool:
        """Whether a case that names no workload runs this one."""
        # These arguments can spoil sampling. Right draws do not show that they took effect, so they stay unverified.
        return any(map(settings.engine.get, ("use_fp64_gumbel", "override_generation_config")))

    def options(self, settings: Settings) -> int:
        return settings.workload.seed

    def judge(self, output: Transcript, trial: Trial) -> Findings:
        return judge_tokens(output, trial, rules=_judge_parameters)


def _judge_parameters(scored: ScoredSamples) -> Findings:
    """Each check looks only at the requests that have its parameters, so it also works on a part of the output."""
    return (
        judge_draws(scored)
        | judge_truncation(scored)
        | judge_penalties(scored)
        | judge_seeds(scored)
        | judge_endings(scored)
    )
