"""The graph mode that really ran, and the steps that ran outside their graphs."""

import pytest

from harness.child.protocol.engine import ResolvedConfig
from harness.child.protocol.readback import Activity
from harness.run.readback import dispatch, findings
from tests.unit.builders import IN_TREE, VENDOR, decode, mixed, plan, prefill, read_back, worker


def read(*workers, platform=IN_TREE):
    return dispatch.read(read_back(*workers), platform)


def both(decodes, prefills):
    return [prefill(6, prefills), decode(1, decodes)]


@pytest.mark.parametrize(
    ("configured", "decodes", "prefills", "mode"),
    [
        ("FULL", "full", "full", "FULL"),
        ("FULL", "eager", "eager", "NONE"),
        ("FULL_AND_PIECEWISE", "full", "piecewise", "FULL_AND_PIECEWISE"),
        ("FULL_AND_PIECEWISE", "piecewise", "piecewise", "PIECEWISE"),
        ("FULL_AND_PIECEWISE", "full", "eager", "FULL_DECODE_ONLY"),
        ("FULL_AND_PIECEWISE", "full", "full", "FULL"),
        ("FULL_DECODE_ONLY", "full", "eager", "FULL_DECODE_ONLY"),
        ("PIECEWISE", "piecewise", "piecewise", "PIECEWISE"),
        ("FULL", "full", "eager", "FULL_DECODE_ONLY"),
        ("NONE", "eager", "eager", "NONE"),
        ("NONE", "full", "eager", "FULL_DECODE_ONLY"),
        # No mode runs so. The steps that fell short are then named.
        ("FULL", "eager", "full", None),
        ("PIECEWISE", "eager", "piecewise", None),
        ("FULL", "piecewise", "full", None),
        ("PIECEWISE", "piecewise", "eager", None),
    ],
)
def test_the_mode_is_derived_from_how_the_steps_ran(configured, decodes, prefills, mode):
    assert read(worker(configured, both(decodes, prefills), counters={"num_cudagraph_captured": 4})).mode == mode


@pytest.mark.parametrize("steps", [None, both("eager", "eager")])
@pytest.mark.parametrize(
    ("configured", "counters", "platform", "mode"),
    [
        ("FULL", {"num_cudagraph_captured": 0}, IN_TREE, "NONE"),
        ("FULL", {"num_cudagraph_captured": 4}, IN_TREE, None),
        ("FULL", {"num_cudagraph_captured": 0}, VENDOR, None),
        ("FULL", None, IN_TREE, None),
        ("NONE", None, VENDOR, "NONE"),
    ],
)
def test_where_replays_cannot_be_heard_only_the_lack_of_graphs_is_known(steps, configured, counters, platform, mode):
    assert read(worker(configured, steps, heard=False, counters=counters), platform=platform).mode == mode


def test_workers_that_disagree_match_no_mode():
    assert read(worker("FULL", both("full", "full")), worker("FULL", both("eager", "eager"))).mode == "FULL+NONE"


def test_without_the_steps_a_replay_leaves_the_mode_unknown():
    assert read(worker("NONE", activity=Activity(None, [], {"full": 1, "piecewise": 0}))).mode is None


@pytest.mark.parametrize("blind", [worker("FULL"), worker("FULL", both("full", "full"), configuration=None)])
def test_one_worker_that_cannot_tell_leaves_everything_unknown(blind):
    assert read(worker("FULL", both("full", "full")), blind) == dispatch.Dispatch(None, None, ())


def test_steps_are_counted_where_no_graph_can_have_run():
    unheard = worker("FULL", [decode(1)], heard=False, counters={"num_cudagraph_captured": 0})
    assert read(unheard).counts == {"decode": {"full": 0, "piecewise": 0, "eager": 1}}


@pytest.mark.parametrize(
    ("configured", "steps"),
    [
        ("FULL", [decode(1, "full")]),
        ("FULL", [decode(1, "full"), prefill(99)]),
        ("FULL", [decode(1, "full"), prefill(1, "full")]),
        ("FULL_AND_PIECEWISE", [decode(99), prefill(6, "piecewise")]),
    ],
)
def test_a_mode_with_a_part_that_no_step_tried_is_unknown(configured, steps):
    found = read(worker(configured, steps))
    assert (found.mode, found.missed) == (None, ())


def test_a_prefill_in_a_decodes_graph_does_not_make_the_mode_full():
    found = read(worker("FULL_DECODE_ONLY", [*both("full", "eager"), prefill(1, "full")]))
    assert (found.mode, found.missed) == ("FULL_DECODE_ONLY", ())


def test_each_kind_of_step_that_fell_short_is_named():
    short = [mixed(8), prefill(7, later=True), decode(3, "piecewise"), decode(4), prefill(99)]
    found = read(worker("FULL_AND_PIECEWISE", both("full", "piecewise") + short))
    assert found.mode == "FULL_AND_PIECEWISE"
    assert found.missed == (
        "dispatch: padded later chunk, mixed steps ran eagerly, not in piecewise graphs",
        "dispatch: padded decode steps ran in piecewise graphs, not in a full graph",
        "dispatch: decode steps ran eagerly, not in a full graph",
    )


def test_the_drafters_replays_are_not_the_targets():
    steps = [decode(1), decode(1), prefill(99)]
    slower = worker("FULL", steps[:1], drafter=["piecewise"])
    found = read(slower, worker("FULL", steps, drafter=["full", "piecewise", "full"]))
    assert found.mode == "NONE"
    assert found.counts == {
        "decode": {"full": 0, "piecewise": 0, "eager": 2},
        "above_largest_graph": {"full": 0, "piecewise": 0, "eager": 1},
        "drafter": {"full": 2, "piecewise": 1, "eager": 0},
    }


def rank(steps, ranks=2):
    return worker("FULL_AND_PIECEWISE", steps, config={"scalars": {"data_parallel_size": ranks}})


@pytest.mark.parametrize("ranks", [1, 2])
def test_an_idle_rank_is_no_fallback(ranks):
    found = read(rank([], ranks), rank(both("full", "piecewise"), ranks))
    assert (found.mode, found.missed) == ("FULL_AND_PIECEWISE", ())


def test_workers_that_all_ran_nothing_prove_nothing():
    assert read(worker("NONE", [])).mode is None


def test_ranks_in_lockstep_may_keep_one_another_out_of_a_graph():
    healthy, held_back = both("full", "piecewise"), both("piecewise", "eager")
    found = read(rank(healthy), rank(held_back))
    assert (found.mode, found.missed) == ("FULL_AND_PIECEWISE", ())
    assert found.counts["decode"] == {"full": 1, "piecewise": 1, "eager": 0}
    # The ranks of a dense model are engines of their own, and have no such excuse.
    assert len(read(rank(healthy, ranks=1), rank(held_back, ranks=1)).missed) == 2


@pytest.mark.parametrize(
    ("steps", "line"),
    [
        (both("eager", "full"), "dispatch: decode steps ran eagerly, not in a full graph"),
        (both("full", "eager"), "dispatch: padded prefill steps ran eagerly, not in a full graph"),
    ],
)
def test_in_lockstep_a_graph_that_no_rank_ever_reached_is_missed(steps, line):
    each = worker("FULL", steps, config={"scalars": {"data_parallel_size": 2}})
    assert read(each, each).missed == (line,)


@pytest.mark.parametrize(
    ("configured", "way", "mode"),
    [("PIECEWISE", "piecewise", "PIECEWISE"), ("FULL", "full", "FULL"), ("PIECEWISE", "eager", "NONE")],
)
def test_a_pooling_model_shows_its_mode_by_prefills_alone(configured, way, mode):
    assert read(worker(configured, [prefill(6, way)], config={"tasks": ["pooling"]})).mode == mode


def test_a_model_that_generates_does_not_show_its_mode_by_prefills_alone():
    assert read(worker("PIECEWISE", [prefill(6, "piecewise")])).mode is None


def found_in(case, each):
    return findings.of_engine(case, IN_TREE, ResolvedConfig(each.configuration, True), read_back(each), {}, ())


@pytest.mark.parametrize(
    ("ways", "kind"), [(("piecewise", "eager"), "padded prefill"), (("eager", "piecewise"), "decode")]
)
def test_a_case_that_is_half_piecewise_does_not_read_as_piecewise(ways, kind):
    found = found_in(plan({"cudagraph_mode": "PIECEWISE"}), worker("PIECEWISE", both(*ways)))
    assert found.effective["cudagraph_mode"] is None
    assert found.fallbacks == (f"dispatch: {kind} steps ran eagerly, not in piecewise graphs",)


@pytest.mark.parametrize(
    ("mode", "target", "drafter", "backends", "eager", "is_fallback"),
    [
        ("FULL", "full", ["eager", "eager"], ["FLASH_ATTN"], False, True),
        ("auto", "full", ["eager"], ["FLASH_ATTN"], False, True),
        ("FULL", "full", ["eager", "piecewise"], ["FLASH_ATTN"], False, False),
        ("FULL", "full", [], ["FLASH_ATTN"], False, False),
        pytest.param("FULL", "full", ["eager"], None, False, False, id="n-gram"),
        ("FULL", "full", ["eager"], ["FLASH_ATTN"], True, False),
        ("FULL", "eager", ["eager"], ["FLASH_ATTN"], False, False),
        ("NONE", "full", ["eager"], ["FLASH_ATTN"], False, False),
    ],
)
def test_a_draft_model_must_use_a_graph_if_its_target_does(mode, target, drafter, backends, eager, is_fallback):
    case = plan({"cudagraph_mode": mode}, engine={"speculative_config": {"method": "eagle", "enforce_eager": eager}})
    found = found_in(case, worker("FULL", both(target, target), drafter=drafter, drafter_backends=backends))
    assert (dispatch.EAGER_DRAFTER in found.fallbacks) == is_fallback
