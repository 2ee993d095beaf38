"""Cuts out of a read-back the part that some of an engine's workloads added.

The workers' lists and vLLM's counters only grow. So a workload's part is the difference between the read-back that was
taken before it and the one taken after it.

The read-back is what vLLM's workers report about what really ran. A workload is a set of requests and the check of
their output. A step is one forward pass of the engine.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import replace

from harness.child.protocol.readback import Activity, Counts, ReadBack

Span = tuple[ReadBack, ReadBack]
"""The read-backs from before and after one workload."""


def part(spans: Sequence[Span]) -> ReadBack:
    """Return the last read-back of `spans`, with only the steps and counts that were added within them."""
    last = spans[-1][1]
    workers = []
    for rank, worker in enumerate(last.workers):
        activities = [(before.workers[rank].activity, after.workers[rank].activity) for before, after in spans]
        workers.append(replace(worker, activity=_activity(activities)))
    # `final` says that the workloads ran to their end.
    of_prefill = [(before.prefill, after.prefill) for before, after in spans if before.prefill and after.prefill]
    prefill = part(of_prefill) if of_prefill else None
    return replace(last, workers=workers, counts=_counts(spans), final=True, prefill=prefill)


def _activity(spans: Sequence[tuple[Activity, Activity]]) -> Activity:
    steps = [step for before, after in spans for step in (after.steps or [])[len(before.steps or ()) :]]
    drafter = [mode for before, after in spans for mode in after.drafter[len(before.drafter) :]]
    last = spans[-1][1]
    replays = {
        mode: sum((after.replays or {})[mode] - (before.replays or {})[mode] for before, after in spans)
        for mode in last.replays or ()
    }
    return Activity(None if last.steps is None else steps, drafter, replays or None)


def _counts(spans: Sequence[Span]) -> Counts:
    def added(name: str) -> int:
        return sum((getattr(after.counts, name) or 0) - (getattr(before.counts, name) or 0) for before, after in spans)

    known = [name for name, total in dataclasses.asdict(spans[-1][1].counts).items() if total is not None]
    return Counts(**{name: added(name) for name in known})
