"""Counts the prompt tokens whose KV cache an engine loaded through a connector, and those that it computed itself.

An engine that computes the whole prompt again gives right output too. So only this count shows that a cache was moved.
"""

from __future__ import annotations

from harness.child.protocol.readback import ReadBack
from harness.results.record import Values


def count(read_back: ReadBack) -> Values | None:
    """Return the numbers of `loaded` and of `computed` tokens, or None if they could not be read."""
    promised = read_back.counts.external_hits
    if promised is None or not read_back.workers or any(each.activity.steps is None for each in read_back.workers):
        return None
    # The ranks of one engine all take the same steps, so one of them speaks for each data-parallel engine.
    by_engine = {each.placement and each.placement.data_rank: each.activity.steps for each in read_back.workers}
    steps = [step for each in by_engine.values() for step in each or ()]
    # The scheduler counts a hit before the load, and has the tokens computed if the load fails. The workers know how
    # many tokens they were spared, but not whether the connector or the engine's own prefix cache had them.
    spared = sum(step.spared_tokens for step in steps)
    return {"loaded": min(promised, spared), "computed": sum(step.prefill_tokens for step in steps)}
