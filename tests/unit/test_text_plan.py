"""The requests of the `text` workload."""

import pytest

from harness.child.workloads import text_plan
from tests.unit.builders import configuration


def planned(mode="NONE", preempt=False, **changes):
    return text_plan.plan(range(1000), configuration(mode, **changes), preempt)


def test_the_workload_reaches_the_engines_edges():
    plan = planned()
    lengths = [[len(request.prompt) for request in requests] for _, requests in plan.calls]
    assert lengths == [[6], [1], [257], [15, 16, 17, 3, 5, 9, 12, 19, 23, 27, 35], [1, 2, 513], [513], [1016], [6]]
    assert len({request.new_tokens for request in plan.calls[3][1]}) == 11
    assert len({request.prompt[0] for _, requests in plan.calls for request in requests}) == 18
    assert plan.not_run == {}


@pytest.mark.parametrize("mode", ["NONE", "FULL"])
@pytest.mark.parametrize("context", [8, 64, 288, 1024, 40960])
@pytest.mark.parametrize("block", [16, 128, 1024])
def test_every_request_fits_the_context(mode, context, block):
    plan = planned(mode, preempt=True, max_model_len=context, block_size=block, drafts=3, cache_blocks=20)
    sizes = [len(request.prompt) + request.new_tokens for _, requests in plan.calls for request in requests]
    assert max(sizes) == context or (text_plan.FULL in plan.not_run and max(sizes) < context)
