"""The `sampling` workload: random draws must fit the model's distribution, and each parameter must have its effect.

A workload is a set of requests and the check of their output. A case is one test of a matrix. `judge_tokens` compares
the output with a trusted model's logprobs. If they agree, it calls `rules` with the output and those logprobs.
"""

from __future__ import annotations

import functools
from pathlib import Path

from harness import Findings, ScoredSamples, Settings, Transcript, Trial, Workload, judge_tokens

from .draws import judge_draws
from .endings import judge_endings
from .masks import judge_masks
from .paths import judge_paths
from .penalties import judge_penalties
from .seeds import judge_seeds
from .temperature import judge_temperature
from .truncation import judge_truncation


class Sampling(Workload):
    name = "sampling"
    requests = Path(__file__).with_name("requests.py")
    output = Transcript

    def is_called_for(self, settings: Settings) -> bool:
        """Whether a case that names no workload runs this one."""
        # These arguments can spoil sampling. Right draws do not show that they took effect, so they stay unverified.
        return any(map(settings.engine.get, ("use_fp64_gumbel", "override_generation_config")))

    def options(self, settings: Settings) -> object:
        # The completions API of vLLM 0.11 has no `bad_words`. The server's engine has the same sampler anyway.
        return {"seed": settings.workload.seed, "with_bad_words": settings.entrypoint == "offline"}

    def judge(self, output: Transcript, trial: Trial) -> Findings:
        return judge_tokens(output, trial, rules=functools.partial(_judge_parameters, trial=trial))


def _judge_parameters(scored: ScoredSamples, trial: Trial) -> Findings:
    """Each check looks only at the requests that have its parameters, so it also works on a part of the output."""
    settings = trial.settings
    has_one_generator = settings.entrypoint == "offline" or settings.engine.get("data_parallel_size", 1) == 1
    return (
        judge_draws(scored)
        | judge_truncation(scored)
        | judge_penalties(scored)
        | judge_seeds(scored, speculates=bool(trial.configuration.drafts))
        | judge_endings(scored)
        | judge_masks(scored)
        | judge_paths(scored, has_one_generator)
        | judge_temperature(scored)
    )
