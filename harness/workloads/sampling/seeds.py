"""Tests that a seed makes a request repeat, and that the `n` completions of one request differ.

A sample is one generated sequence. `SEEDS` names the group of requests (the step) in which each seeded request is sent
twice, in different batches.
"""

from __future__ import annotations

from harness import Findings, ScoredSamples

from .requests import SEEDS

MIN_REPEATED_SHARE = 0.5
"""The share of seeded requests that must repeat. In another batch, rounding can change a draw at a near-tie."""


def judge_seeds(scored: ScoredSamples) -> Findings:
    # Both map a request to lists of tokens: one for each time that it was sent, or one for each of its completions.
    repeats: dict[str, list[list[int]]] = {}
    completions: dict[str, list[list[int]]] = {}
    for sample, _ in scored.pairs:
        # The setting `ranks: uneven` gives the last data-parallel rank greedy requests, which say nothing about seeds.
        if sample.step == SEEDS and not sample.is_greedy:
            group = completions if "n" in sample.request.sampling else repeats
            group.setdefault(repr(sample.request), []).append(sample.tokens)
    repeated = sum(map(_are_all_equal, repeats.values()))
    if repeated < MIN_REPEATED_SHARE * len(repeats):
        return Findings.wrong_output(f"only {repeated} of {len(repeats)} requests repeated under their seeds", SEEDS)
    if any(map(_are_all_equal, completions.values())):
        return Findings.wrong_output("a request's n completions are all the same", SEEDS)
    return Findings()


def _are_all_equal(sequences: list[list[int]]) -> bool:
    return all(each == sequences[0] for each in sequences)
