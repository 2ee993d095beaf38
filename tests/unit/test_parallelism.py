"""What the workers' placements prove about a parallel engine."""

import pytest

from harness.child.protocol.readback import Placement
from harness.run.readback import parallelism
from tests.unit.builders import decode, plan, read_back, worker

TENSOR, PIPELINE, DATA = ({f"{kind}_parallel_size": 2} for kind in ("tensor", "pipeline", "data"))


def rank(data=0, pipeline=0, tensor=0, layers=(0, 1), shards=1, shard=0, experts=None, steps=1):
    placement = Placement(data, pipeline, tensor, list(layers), shards, shard, experts)
    return worker(steps=[decode(1)] * steps, placement=placement)


def findings(engine, *workers, **settings):
    return parallelism.of_engine(plan(engine=engine, **settings), read_back(*workers))


@pytest.mark.parametrize(
    ("engine", "workers", "line"),
    [
        (TENSOR, [rank(shards=2), rank(tensor=1, shards=2, shard=1)], None),
        (TENSOR, [rank(), rank(tensor=1)], "the weights are split 1 ways over 2 tensor-parallel ranks"),
        (TENSOR, [rank(shards=2), rank(tensor=1, shards=2)], "hold the same shard"),
        (PIPELINE, [rank(layers=[0]), rank(pipeline=1, layers=[1])], None),
        (PIPELINE, [rank(), rank(pipeline=1, layers=[1])], "both hold layer 1"),
        (DATA, [rank(experts=[0]), rank(data=1, experts=[1])], None),
        (DATA, [rank(experts=[0]), rank(data=1, experts=[0])], "hold the same experts"),
        (DATA, [rank(), rank(data=1, steps=0)], "rank (data 1, pipeline 0, tensor 0) ran no step"),
    ],
)
def test_each_rank_must_hold_a_part_of_its_own_and_do_work(engine, workers, line):
    found = findings(engine, *workers)
    assert [each.endswith(line) for each in found.fallbacks] == ([True] if line else [])
    assert (found.unverified, len(found.evidence["ranks"])) == ((), 2)


def test_a_rank_that_was_meant_to_be_idle_is_no_fallback():
    assert findings(DATA, rank(), rank(data=1, steps=0), workload={"ranks": "idle"}).fallbacks == ()


@pytest.mark.parametrize("unreadable", [worker(steps=[decode(1)]), rank(tensor=1, shards=None)])
def test_a_part_that_cannot_be_read_is_unverified(unreadable):
    found = findings(TENSOR, rank(shards=2), unreadable)
    assert (found.unverified, found.fallbacks) == (("tensor_parallel_size",), ())
