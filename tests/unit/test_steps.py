"""What kind of step each was, and how vLLM's rules say that it should have run."""

import pytest

from harness.child.protocol.readback import Step
from harness.run.readback.steps import batches_without_graph, graph_for, is_plain_decode, is_plain_prefill, step_kind
from tests.unit.builders import decode, graphs, mixed, prefill

ABOVE = "above_largest_graph"
UNEVEN_DRAFTS = Step(2, 5, prefills=0, later_chunks=0, uniform=False, dispatch_mode="eager")
PROMPT_OF_A_DECODES_SHAPE = Step(1, 4, prefills=1, later_chunks=0, uniform=True, dispatch_mode="eager")
ONE_TOKEN_PROMPT_UNDER_DRAFTS = Step(1, 1, prefills=1, later_chunks=0, uniform=False, dispatch_mode="eager")


def sized(mode):
    return graphs(mode, sizes=[2, 8, 24], decode_sizes=[1, 4])


@pytest.mark.parametrize(
    ("mode", "step", "due", "size", "kind"),
    [
        ("NONE", decode(3), "eager", None, "decode"),
        (None, prefill(99), "eager", None, "prefill"),
        # With one routine for every batch, decodes take the graphs of any batch.
        ("FULL", decode(3), "full", 8, "padded_decode"),
        ("PIECEWISE", decode(2), "piecewise", 2, "decode"),
        ("FULL", prefill(24), "full", 24, "prefill"),
        ("FULL", prefill(9), "full", 24, "padded_prefill"),
        ("FULL", prefill(25), "eager", None, ABOVE),
        ("FULL", prefill(8, later=True), "full", 8, "later_chunk"),
        ("FULL", prefill(7, later=True), "full", 8, "padded_later_chunk"),
        ("PIECEWISE", mixed(8), "piecewise", 8, "mixed"),
        ("PIECEWISE", mixed(7), "piecewise", 8, "padded_mixed"),
        ("FULL_DECODE_ONLY", decode(4), "full", 4, "decode"),
        ("FULL_DECODE_ONLY", decode(3), "full", 4, "padded_decode"),
        ("FULL_DECODE_ONLY", decode(2, each=2), "full", 4, "decode"),
        ("FULL_DECODE_ONLY", decode(5), "eager", None, ABOVE),
        ("FULL_DECODE_ONLY", prefill(7), "eager", None, "prefill"),
        ("FULL_DECODE_ONLY", prefill(1), "eager", None, "prefill"),
        ("FULL_DECODE_ONLY", UNEVEN_DRAFTS, "eager", None, "decode"),
        ("FULL_AND_PIECEWISE", decode(1), "full", 1, "decode"),
        ("FULL_AND_PIECEWISE", decode(5), "piecewise", 8, "padded_decode"),
        ("FULL_AND_PIECEWISE", decode(25), "eager", None, ABOVE),
        ("FULL_AND_PIECEWISE", UNEVEN_DRAFTS, "piecewise", 8, "padded_decode"),
        ("FULL_AND_PIECEWISE", prefill(1), "piecewise", 2, "padded_prefill"),
    ],
)
def test_the_graph_that_a_step_is_due_and_its_kind(mode, step, due, size, kind):
    assert (*graph_for(step, sized(mode)), step_kind(step, sized(mode))) == (due, size, kind)


@pytest.mark.parametrize(
    ("step", "is_decode", "is_prefill"),
    [
        (decode(2, each=4), True, False),
        (prefill(2), False, True),
        (mixed(3), False, True),
        (UNEVEN_DRAFTS, False, False),
        (PROMPT_OF_A_DECODES_SHAPE, False, False),
        (ONE_TOKEN_PROMPT_UNDER_DRAFTS, False, False),
    ],
)
def test_a_step_that_either_routine_might_take_speaks_for_neither(step, is_decode, is_prefill):
    assert (is_plain_decode(step), is_plain_prefill(step)) == (is_decode, is_prefill)


@pytest.mark.parametrize(
    ("configured", "max_requests", "tokens_each", "without"),
    [
        (graphs("NONE", sizes=[]), 6, 1, []),
        (sized("FULL"), 24, 1, []),
        (sized("FULL"), 26, 1, [25, 26]),
        (sized("PIECEWISE"), 6, 5, [5, 6]),
        (sized("FULL_AND_PIECEWISE"), 6, 1, [5, 6]),
        (graphs("FULL", sizes=[]), 2, 1, [1, 2]),
    ],
)
def test_the_batches_that_get_no_graph(configured, max_requests, tokens_each, without):
    assert list(batches_without_graph(configured, max_requests, tokens_each)) == without
