"""A workload of the vendor's own. Simchip promises that the same request gives the same numbers, to the last bit."""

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
    # A hit of the cache would give the second prefill another shape, and so other rounding.
    engine = {"enable_prefix_caching": False}

    def judge(self, output: tuple[Run, Run], trial: Trial) -> Findings:
        first, second = output
        if not first:
            return Findings.wrong_output("the request gave no token")
        if first != second:
            return Findings.wrong_output(f"the same request gave {first}, and then {second}")
        return Findings(evidence={"repeated_tokens": len(first)})
