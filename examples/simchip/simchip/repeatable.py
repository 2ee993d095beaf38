"""An example of a vendor's own workload. It checks that the same request twice gives exactly the same logprobs."""

from __future__ import annotations

from pathlib import Path

from harness import Findings, Trial, Workload

Run = list[tuple[int, float]]
"""Each generated token with its logprob."""


class Repeatable(Workload):
    name = "repeatable"
    requests = Path(__file__).with_name("repeatable_requests.py")
    output = tuple[Run, Run]
    entrypoints = ("offline",)
    # A hit in the prefix cache would give the second prefill a different shape, and so different rounding.
    engine = {"enable_prefix_caching": False}

    def judge(self, output: tuple[Run, Run], trial: Trial) -> Findings:
        first, second = output
        if not first:
            return Findings.wrong_output("the request gave no token")
        if first != second:
            return Findings.wrong_output(f"the same request gave {first}, and then {second}")
        return Findings(evidence={"repeated_tokens": len(first)})
