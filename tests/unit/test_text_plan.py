"""The requests of the `text` workload."""

import math

import pytest

from harness.workloads.text import plan as text_plan
from tests.unit import builders
from tests.unit.builders import configuration, graphs


def planned(mode="NONE", preempt=False, **changes):
    return builders.text_plan(configuration(mode, **changes), preempt)


def test_the_workload_reaches_the_engines_edges():
    plan = planned()
    lengths = [[len(request.prompt) for request in requests] for _, requests in plan.batches]
    assert lengths == [[6], [1], [257], [15, 16, 17, 3, 5, 9, 12, 19, 23, 27, 35], [1, 2, 513], [513], [1016], [6]]
    assert len({request.new_tokens for request in plan.batches[3][1]}) == 11
    assert len({request.prompt[0] for _, requests in plan.batches for request in requests}) == 18
    assert plan.steps_not_run == {}


@pytest.mark.parametrize("mode", ["NONE", "FULL"])
@pytest.mark.parametrize("context", [8, 64, 288, 1024, 40960])
@pytest.mark.parametrize("block", [16, 128, 1024])
def test_every_request_fits_the_context(mode, context, block):
    plan = planned(mode, preempt=True, max_model_len=context, block_size=block, drafts=3, cache_blocks=20)
    sizes = [len(request.prompt) + request.new_tokens for _, requests in plan.batches for request in requests]
    assert max(sizes) == min(context, 8192)
    assert (text_plan.FULL in plan.steps_not_run) == (context > 8192)


def lengths_in(plan, step):
    return [[len(request.prompt) for request in requests] for name, requests in plan.batches if name == step]


def test_the_last_call_repeats_the_first_and_the_cache_gets_a_prompt_that_it_has_seen():
    batches = dict(planned().batches)
    assert batches[text_plan.LAST] == batches[text_plan.FIRST]
    assert batches[text_plan.CACHED] == batches[text_plan.MIXED][-1:]


@pytest.mark.parametrize(
    ("changes", "not_run"),
    [
        ({"max_model_len": 8192}, set()),
        ({"max_model_len": 8193}, {text_plan.FULL}),
        ({"preempt": True}, {text_plan.PREEMPTED}),
        ({"preempt": True, "cache_blocks": 10_000}, {text_plan.PREEMPTED}),
    ],
)
def test_a_step_that_the_plan_cannot_run_in_full_is_declared(changes, not_run):
    assert set(planned(**changes).steps_not_run) == not_run


@pytest.mark.parametrize(
    ("changes", "left_out"),
    [
        ({"enable_chunked_prefill": False}, {text_plan.GRAPH_CHUNK, text_plan.GRAPH_MIXED}),
        ({"max_num_batched_tokens": 16 * 1024}, {text_plan.GRAPH_CHUNK, text_plan.GRAPH_MIXED}),
        ({"max_num_batched_tokens": 1015}, set()),
        ({"enable_prefix_caching": False}, {text_plan.CACHED}),
    ],
)
def test_a_step_that_the_configuration_makes_impossible_is_left_out_without_comment(changes, left_out):
    plan = planned("FULL", **changes)
    assert (set(dict(planned("FULL").batches)) - set(dict(plan.batches)), plan.steps_not_run) == (left_out, {})


def test_a_long_context_is_tested_as_far_as_the_reference_can_score():
    plan = planned(max_model_len=32768)
    (longest,) = dict(plan.batches)[text_plan.FULL]
    assert (len(longest.prompt), longest.new_tokens) == (8184, 8)
    assert plan.steps_not_run == {text_plan.FULL: "only 8,192 of the context's 32,768 tokens were tested"}


@pytest.mark.parametrize(("budget", "is_split"), [(8183, True), (8184, False), (16384, False)])
def test_a_step_budget_too_large_for_any_request_to_be_split_is_declared(budget, is_split):
    plan = planned("FULL", max_model_len=32768, max_num_batched_tokens=budget)
    said = f"only a prompt of over {budget:,} tokens is split, and the longest request has 8,192"
    need_a_split = [text_plan.MIXED, text_plan.GRAPH_CHUNK, text_plan.GRAPH_MIXED]
    assert [plan.steps_not_run.get(step) for step in need_a_split] == [None if is_split else said] * 3
    # The requests of the mixed step run either way.
    assert (max(lengths_in(plan, text_plan.MIXED)[0]) > budget) == is_split


def test_a_step_budget_that_only_a_batch_can_exceed_is_declared():
    assert set(planned(max_num_batched_tokens=1016).steps_not_run) == {text_plan.MIXED}


def test_a_block_longer_than_the_long_prompt_gets_a_prompt_of_its_own_twice():
    plan = planned(max_model_len=4096, block_size=1024)
    first, again = (requests for step, requests in plan.batches if step == text_plan.CACHED)
    assert (first, len(first[0].prompt), plan.steps_not_run) == (again, 1025, {})


def test_that_prompt_has_a_second_block_for_a_drafter_that_does_not_reuse_the_last_one():
    assert lengths_in(planned(max_model_len=4096, block_size=1024, drafts=2), text_plan.CACHED) == [[2049], [2049]]


@pytest.mark.parametrize(
    ("block", "drafts", "not_run"), [(1024, 0, set()), (1020, 0, {text_plan.CACHED}), (544, 2, {text_plan.CACHED})]
)
def test_no_prompt_is_sent_to_the_prefix_cache_that_a_healthy_engine_would_not_find_there(block, drafts, not_run):
    plan = planned(max_model_len=1024, block_size=block, drafts=drafts)
    assert (lengths_in(plan, text_plan.CACHED), set(plan.steps_not_run)) == ([], not_run)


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
    (repeated,) = dict(plan.batches)[text_plan.REPEATED]
    assert (len(repeated.prompt), repeated.prompt[24:]) == (84, repeated.prompt[:60])
    assert [4] in lengths_in(plan, text_plan.LONE)


@pytest.mark.parametrize("blocks", [20, 41, 100])
def test_the_requests_for_preemption_all_start_and_then_outgrow_the_cache(blocks):
    requests = dict(planned(preempt=True, max_model_len=288, cache_blocks=blocks).batches)[text_plan.PREEMPTED]
    at_start = sum(math.ceil(len(request.prompt) / 16) for request in requests)
    at_end = sum(math.ceil((len(request.prompt) + request.new_tokens - 1) / 16) for request in requests)
    assert at_start <= blocks - 1 < at_end
