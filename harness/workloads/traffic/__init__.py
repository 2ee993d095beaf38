"""The `traffic` workload: requests that arrive, overlap, finish and are aborted, up to the engine's limits.

A workload is a set of requests and the check of their output. A case is one test of a matrix. `requests.py` lists the
states into which the engine is driven, and `judge.py` checks every request that finishes. With
`workload.duration` it is a soak: `soak.py` takes readings, and `trends.py` judges them.
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from harness import Findings, Settings, Transcript, Trial, Workload

from .judge import judge_traffic
from .soak import READINGS
from .trends import judge_starvation, judge_trends

SHARE_OF_THE_DEADLINE = 0.7
"""No requests are sent that would end after this share of `timeouts.generate`. A slow engine is not a hung one."""


class Traffic(Workload):
    name = "traffic"
    requests = Path(__file__).with_name("requests.py")
    output = Transcript

    def is_called_for(self, settings: Settings) -> bool:
        """A case that names no workload runs the short form, so that its pass holds at the sizes that it sets."""
        return True

    def options(self, settings: Settings) -> dict[str, Any]:
        """What `run` in `requests.py` gets. A case that names no workload gets the short form."""
        engine, seed = settings.engine, settings.workload.seed
        is_short = not (settings.workload.run or settings.workload.duration)
        wants_grammar = bool(engine.get("structured_outputs_config")) or not is_short
        ranks = engine.get("data_parallel_size") if settings.entrypoint == "server" else None
        return {
            "seed": seed,
            "is_short": is_short,
            "seconds": SHARE_OF_THE_DEADLINE * settings.timeouts.generate,
            # With a reasoning parser, a grammar starts only after the reasoning.
            "with_grammar": wants_grammar and not settings.reasoning_parser(),
            # These are the adapters of the `lora` workload, so that the two need no more slots than it does.
            "adapter_seeds": [2 * seed, 2 * seed + 1],
            # The server shares the requests out between its data-parallel ranks, and each rank needs enough.
            "copies": ranks if isinstance(ranks, int) and ranks > 1 else 1,
            "readings": [] if settings.workload.duration else None,
        }

    def repeats_for(self, settings: Settings) -> float | None:
        return settings.workload.duration

    def next_options(self, output: Transcript, settings: Settings) -> dict[str, Any]:
        readings = output.evidence[READINGS]
        return self.options(settings) | {"seed": settings.workload.seed + readings[-1]["rounds"], "readings": readings}

    def judge(self, output: Transcript, trial: Trial) -> Findings:
        evidence = dict(output.evidence)
        readings = evidence.pop(READINGS, None)
        findings = judge_traffic(replace(output, evidence=evidence), trial)
        if readings is None:
            return findings
        return (
            findings | judge_starvation(output, trial) | judge_trends(readings, trial.settings.workload.duration or 0)
        )
