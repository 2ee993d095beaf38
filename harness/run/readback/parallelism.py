"""Checks from the workers' reports that a parallel engine really split its model, and that each rank did work.

An engine whose every rank holds the whole model gives right output too. A fallback line says that vLLM ran something
other than what was requested. A setting is unverified if nothing showed that it took effect.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from harness.child.protocol.readback import Placement, ReadBack
from harness.judging.findings import Findings
from harness.results.record import Values
from harness.run.planning.plan import PARALLEL_SIZES, Plan, parallel_size

LINE = "parallelism: "


def of_engine(plan: Plan, read_back: ReadBack) -> Findings:
    workers, arguments = read_back.workers, plan.engine.arguments
    if len(workers) < 2:
        return Findings()
    requested = tuple(name for name in PARALLEL_SIZES if parallel_size(arguments.get(name)) > 1)
    placements = [worker.placement for worker in workers if worker.placement]
    if len(placements) < len(workers):
        return Findings(unverified=requested)
    steps = [None if worker.activity.steps is None else len(worker.activity.steps) for worker in workers]
    ranks = sorted(zip(placements, steps, strict=True), key=lambda pair: _position(pair[0]))
    # With `ranks: idle`, the last data-parallel rank gets no request on purpose.
    may_idle = max(each.data_rank for each in placements) if plan.settings.workload.ranks == "idle" else None
    idle = [f"{_name(each)} ran no step" for each, count in ranks if count == 0 and each.data_rank != may_idle]
    unread = requested if None in steps else ()
    if "tensor_parallel_size" in requested and any(each.shards is None for each in placements):
        unread += ("tensor_parallel_size",)
    return Findings(
        fallbacks=tuple(dict.fromkeys(LINE + line for line in (*_unsplit(placements), *idle))),
        unverified=unread,
        evidence={"ranks": [_shown(each, count) for each, count in ranks]},
    )


def _unsplit(placements: Sequence[Placement]) -> Iterator[str]:
    """Say in which ways the ranks do not each hold a part of their own."""
    tensor_size = 1 + max(each.tensor_rank for each in placements)
    for one in placements:
        if one.shards not in (None, tensor_size):
            yield f"the weights are split {one.shards} ways over {tensor_size} tensor-parallel ranks"
        for other in (each for each in placements if _position(each) > _position(one)):
            same_engine, same_stage = one.data_rank == other.data_rank, one.pipeline_rank == other.pipeline_rank
            if same_engine and same_stage and one.shards == other.shards == tensor_size and one.shard == other.shard:
                yield f"{_name(one)} and {_name(other)} hold the same shard"
            if same_engine and not same_stage and (shared := set(one.layers) & set(other.layers)):
                yield f"{_name(one)} and {_name(other)} both hold layer {min(shared)}"
            if same_stage and one.experts and one.experts == other.experts:
                yield f"{_name(one)} and {_name(other)} hold the same experts"


def _position(placement: Placement) -> tuple[int, int, int]:
    return placement.data_rank, placement.pipeline_rank, placement.tensor_rank


def _name(placement: Placement) -> str:
    return "rank (data {}, pipeline {}, tensor {})".format(*_position(placement))


def _shown(placement: Placement, steps: int | None) -> Values:
    return {name: value for name, value in vars(placement).items() if value is not None} | {"steps": steps}
