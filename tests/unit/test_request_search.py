"""The search for fewer requests, against faults that are plain functions of the calls."""

import pytest

from harness.child.protocol.requests import Pooling, Request
from harness.child.protocol.transcript import Action
from harness.judging.findings import WrongOutput
from harness.triage.request_search import RequestSearch
from harness.triage.summary import describe_requests
from harness.workloads.text import plan as text_plan
from tests.unit import builders

PLAN = builders.text_plan()


def up_to(step):
    last = max(number for number, (name, _) in enumerate(PLAN.batches) if name == step)
    return tuple(Action("generate", name, requests) for name, requests in PLAN.batches[: last + 1])


def searched(actions, fails, builds="none", wrong=None, **options):
    """The best, and how many proposals failed and passed."""
    search, told = RequestSearch(actions, wrong, builds, **options), []
    while search.proposal is not None:
        told.append(fails(search.proposal))
        search.tell(told[-1])
    assert fails(search.best)
    return search.best, told.count(True), told.count(False)


def shape(actions):
    return [[(len(each.prompt), each.new_tokens) for each in action.requests] for action in actions]


def three_decode(actions):
    return sum(each.new_tokens > 1 for each in actions[-1].requests) >= 3


@pytest.mark.parametrize("builds", ["none", "failing", "all"])
def test_a_batch_is_cut_to_the_size_that_fails(builds):
    best, failed, passed = searched(up_to(text_plan.PADDED), three_decode, builds)
    assert shape(best) == [[(1, 4 if builds == "all" else 2)] * 3]
    assert {"none": 0, "failing": failed, "all": (failed + passed) / 7}[builds] <= 3


def test_a_length_is_found_exactly_where_proposals_are_cheap():
    def long(actions):
        return any(len(each.prompt) > 300 for each in actions[-1].requests)

    assert shape(searched(up_to(text_plan.MIXED), long)[0]) == [[(301, 1)]]
    assert shape(searched(up_to(text_plan.MIXED), long, "failing")[0]) == [[(512, 1)]]


def test_the_one_earlier_call_that_spoils_the_engine_stays():
    def spoilt(actions):
        return any(len(each.prompt) > 1000 for action in actions[:-1] for each in action.requests)

    assert shape(searched(up_to(text_plan.LAST), spoilt)[0]) == [[(1001, 1)], [(1, 1)]]


def test_the_wrong_request_is_counted_across_its_steps_calls_and_later_ones_go():
    first_of_two = up_to(text_plan.LONE)[1].requests[0].prompt

    def lone(actions):
        return any(each.prompt == first_of_two for action in actions for each in action.requests)

    best, failed, _ = searched(up_to(text_plan.LONE), lone, wrong=WrongOutput("", request=0))
    assert (shape(best), failed) == ([[(1, 1)]], 2)


def test_two_requests_that_need_each_other_are_found_among_eleven():
    requests = up_to(text_plan.PADDED)[-1].requests

    def pair(actions):
        return {requests[2].prompt[0], requests[9].prompt[0]} <= {each.prompt[0] for each in actions[-1].requests}

    for wrong in (None, WrongOutput("", request=9)):
        assert shape(searched(up_to(text_plan.PADDED), pair, wrong=wrong)[0]) == [[(1, 1)] * 2]


def test_a_step_that_rests_on_chance_stays_whole():
    actions = up_to(text_plan.LONE)
    assert searched(actions, bool, wrong=WrongOutput(""))[0] == actions[1:]


def test_a_fallback_may_lie_in_any_call():
    def eleven(actions):
        return any(len(action.requests) > 8 for action in actions)

    assert shape(searched(up_to(text_plan.LAST), eleven, in_last_step=False)[0]) == [[(1, 1)] * 9]


def test_no_proposal_leaves_an_engine_asleep_or_asks_for_what_vllm_refuses():
    request = Request([1, 2], 12, {"min_tokens": 5})
    actions = (
        Action("generate", "a", [request]),
        Action("sleep", "b"),
        Action("wake", "c"),
        Action("generate", "d", [request]),
    )

    def after_waking(proposal):
        kinds = [action.method for action in proposal]
        assert kinds.count("sleep") == kinds.count("wake")
        return "wake" in kinds

    best = searched(actions, after_waking)[0]
    assert best == (*actions[1:3], Action("generate", "d", [Request([1], 5, {"min_tokens": 5})]))


def test_texts_are_cut_down_like_requests():
    actions = (Action("pool", "s", pooling=Pooling("embed", list("abcd"))),)
    assert searched(actions, lambda each: "c" in each[0].pooling.texts)[0][0].pooling.texts == ["c"]


def test_a_long_trace_is_cut_to_the_events_that_matter():
    """The fault spoils a request that is running when another is aborted."""
    requests = [
        Request([number] * 40, 9, arrives=number, abort_after=2 if number % 7 == 3 else None) for number in range(200)
    ]

    def fails(actions):
        trace = actions[-1].requests
        aborts = [each.arrives + each.abort_after for each in trace if (each.abort_after or 99) < each.new_tokens]
        others = [each for each in trace if each.abort_after is None]
        return any(each.arrives <= at < each.arrives + each.new_tokens for each in others for at in aborts)

    actions = (*[Action("play", "earlier", requests[:3])] * 40, Action("play", "trace", requests))
    best, failed, passed = searched(actions, fails, wrong=WrongOutput("wrong", "trace", request=151))
    (trace,) = best
    assert sorted((len(each.prompt), each.arrives, each.abort_after or 0) for each in trace.requests) == [
        (1, 0, 0),
        (1, 0, 2),
    ]
    assert failed + passed < 80
    assert describe_requests(best).endswith(" is aborted at step 2")
