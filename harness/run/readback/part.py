"""The part of a read-back that belongs to some of an engine's workloads. Workers and metrics only count upwards."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import replace

from harness.child.protocol.engine import Activity, Counts, ReadBack

Span = tuple[ReadBack, ReadBack]
"""Before and after one workload."""


def part(spans: Sequence[Span]) -> ReadBack:
    last = spans[-1][1]
    workers = []
    for rank, worker in enumerate(last.workers):
        activities = [(before.workers[rank].activity, after.workers[rank].activity) for before, after in spans]
        workers.append(replace(worker, activity=_activity(activities)))
    return replace(last, workers=workers, counts=_counts(spans), final=True)


def _activity(spans: Sequence[tuple[Activity, Activity]]) -> Activity:
    steps = [step for before, after in spans for step in (after.steps or [])[len(before.steps or ()) :]]
    drafter = [way for before, after in spans for way in after.drafter[len(before.drafter) :]]
    last = spans[-1][1]
    replays = {
        way: sum((after.replays or {})[way] - (before.replays or {})[way] for before, after in spans)
        for way in last.replays or ()
    }
    return Activity(None if last.steps is None else steps, drafter, replays or None)


def _counts(spans: Sequence[Span]) -> Counts:
    def added(name: str) -> int:
        return sum((getattr(after.counts, name) or 0) - (getattr(before.counts, name) or 0) for before, after in spans)

    known = [name for name, total in dataclasses.asdict(spans[-1][1].counts).items() if total is not None]
    return Counts(**{name: added(name) for name in known})
