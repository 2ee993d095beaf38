"""Bounds the temperature that the engine really used, from all draws together.

A draw is one randomly sampled token, and a step is a named group of requests. `steps_not_run` reports what could not
be verified, with the reason.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from harness import Findings, ScoredSamples

from .draws import DECISIVE_NATS
from .paths import Draw, draws_of, random_pairs
from .requests import PATHS, TEMPERATURE
from .truncation import PROOF_NATS

BOUND = 1.2
"""A pass must rule out a temperature that is this many times too high or too low."""
FACTORS = (BOUND, 1 / BOUND, 1.5, 1 / 1.5)
"""The faults that are looked for."""


def judge_temperature(scored: ScoredSamples) -> Findings:
    by_step = {
        step: _log_likelihood_ratios([each for pair in pairs for each in draws_of(*pair)])
        for step in (TEMPERATURE, *PATHS)
        if (pairs := random_pairs(scored, step))
    }
    together = {factor: sum(ratios[factor] for ratios in by_step.values()) for factor in FACTORS}
    # A single step is tried first, because a script can then show the fault with that step alone.
    for name, ratios in (*by_step.items(), (None, together)):
        factor = max(ratios, key=ratios.__getitem__)
        if ratios[factor] > DECISIVE_NATS:
            how = "higher" if factor > 1 else "lower"
            message = f"the draws are {ratios[factor]:.0f} nats likelier with a {how} temperature than with their own"
            return Findings.wrong_output(f"{message}, and the limit is {DECISIVE_NATS:.0f}", name)
    # The likelihood has one peak. So ruling out these two temperatures rules out all beyond them.
    proof = -max(together[BOUND], together[1 / BOUND])
    findings = Findings(evidence={"temperature_proof": round(proof, 1)} if by_step else {})
    if by_step and proof < PROOF_NATS:
        reason = f"the draws would also have passed with a temperature that is {BOUND} times too high or too low"
        findings |= Findings(steps_not_run={TEMPERATURE: reason})
    return findings


def _log_likelihood_ratios(draws: Sequence[Draw]) -> dict[float, float]:
    """For each of `FACTORS`, how much likelier the draws are with their temperature multiplied by it, in nats."""
    ratios = dict.fromkeys(FACTORS, 0.0)
    for draw in draws:
        for factor in FACTORS if draw.token in draw.shares else ():
            total = sum(math.pow(share, 1 / factor) for share in draw.shares.values())
            ratios[factor] += (1 / factor - 1) * math.log(draw.shares[draw.token]) - math.log(total)
    return ratios
