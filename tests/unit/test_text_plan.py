"""The requests of the `text` workload."""

import math

import pytest

from harness.child.workloads import text_plan
from tests.unit.builders import configuration, graphs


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


def lengths_in(plan, step):
    return [[len(request.prompt) for request in requests] for name, requests in plan.calls if name == step]


def test_the_last_call_repeats_the_first_and_the_cache_gets_a_prompt_that_it_has_seen():
    calls = dict(planned().calls)
    assert calls[text_plan.LAST] == calls[text_plan.FIRST]
    assert calls[text_plan.CACHED] == calls[text_plan.MIXED][-1:]


@pytest.mark.parametrize(
    ("changes", "not_run"),
    [
        ({"enable_chunked_prefill": False}, {text_plan.MIXED}),
        ({"max_num_batched_tokens": 1016}, {text_plan.MIXED}),
        ({"max_num_batched_tokens": 1015}, set()),
        ({"enable_prefix_caching": False}, {text_plan.CACHED}),
        ({"block_size": 1024}, {text_plan.CACHED}),
        ({"max_model_len": 8192}, set()),
        ({"max_model_len": 8193}, {text_plan.FULL}),
        (
            {"mode": "FULL", "enable_chunked_prefill": False},
            {text_plan.MIXED, text_plan.GRAPH_CHUNK, text_plan.GRAPH_MIXED},
        ),
        ({"preempt": True}, {text_plan.PREEMPTED}),
        ({"preempt": True, "cache_blocks": 10_000}, {text_plan.PREEMPTED}),
    ],
)
def test_a_step_that_this_engine_cannot_run_is_declared(changes, not_run):
    assert set(planned(**changes).not_run) == not_run


@pytest.mark.parametrize("mode", ["PIECEWISE", "FULL", "FULL_AND_PIECEWISE"])
@pytest.mark.parametrize("drafts", [0, 3])
def test_prefills_chunks_and_mixed_steps_fill_a_graph_and_are_padded_to_one(mode, drafts):
    plan = planned(graphs=graphs(mode, [1, 2, 4, 8, 24, 72, 512]), drafts=drafts)
    # No step is larger than the budget of 256 tokens, so the graph of 512 is out of reach.
    assert lengths_in(plan, text_plan.GRAPH_PREFILL) == [[21], [24], [69], [72]]
    assert [length - 256 for (length,) in lengths_in(plan, text_plan.GRAPH_CHUNK)] == [21, 24]
    second_steps = [short + long - 256 + 1 + drafts for short, long in lengths_in(plan, text_plan.GRAPH_MIXED)]
    assert second_steps == [21, 24]


@pytest.mark.parametrize("configured", [graphs("NONE"), graphs("FULL_DECODE_ONLY"), graphs("FULL", [])])
def test_nothing_is_aimed_at_graphs_that_take_no_prefill(configured):
    assert planned(graphs=configured) == planned()


def test_a_drafter_gets_repeated_text_and_a_prompt_with_the_shape_of_its_decodes():
    plan = planned(drafts=3)
    (repeated,) = dict(plan.calls)[text_plan.REPEATED]
    assert (len(repeated.prompt), repeated.prompt[24:]) == (84, repeated.prompt[:60])
    assert [4] in lengths_in(plan, text_plan.LONE)


@pytest.mark.parametrize("blocks", [20, 41, 100])
def test_the_requests_for_preemption_all_start_and_then_outgrow_the_cache(blocks):
    requests = dict(planned(preempt=True, max_model_len=288, cache_blocks=blocks).calls)[text_plan.PREEMPTED]
    at_start = sum(math.ceil(len(request.prompt) / 16) for request in requests)
    at_end = sum(math.ceil((len(request.prompt) + request.new_tokens - 1) / 16) for request in requests)
    assert at_start <= blocks - 1 < at_end
