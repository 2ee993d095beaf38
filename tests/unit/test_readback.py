"""All that the read-back of one engine says of a case: its fallbacks, and its evidence."""

from dataclasses import replace

import pytest

from harness import RequestsSeen
from harness.child.protocol.engine import ResolvedConfig
from harness.child.protocol.readback import Activity
from harness.run.readback import findings
from tests.unit.builders import IN_TREE, VENDOR, configuration, decode, graphs, mixed, plan, prefill, read_back, worker

EAGER = [prefill(6), decode(1)]
IN_GRAPHS = [prefill(6, "full"), decode(1, "full")]
UNASKED = "dispatch: graphs were replayed, and the case asked for none"


def read(*workers, case=None, platform=IN_TREE, own_sizes=True, proved=None, **more):
    resolved = ResolvedConfig(configuration(), own_sizes, None)
    return findings.of_engine(plan(**case or {}), platform, resolved, read_back(*workers, **more), proved or {}, ())


def asking(mode, **settings):
    return {"axes": {"cudagraph_mode": mode}, **settings}


@pytest.mark.parametrize(
    ("asked", "reporting", "lines"),
    [
        ("FULL", worker("FULL", IN_GRAPHS), []),
        ("auto", worker("FULL", IN_GRAPHS), []),
        ("auto", worker("NONE", EAGER), []),
        ("NONE", worker("NONE", EAGER), []),
        ("NONE", worker("FULL", EAGER), []),
        ("FULL", worker("NONE", EAGER), ["cudagraph_mode: FULL -> NONE"]),
        ("FULL", worker("FULL", EAGER), ["cudagraph_mode: FULL -> NONE"]),
        ("NONE", worker("NONE", IN_GRAPHS), ["cudagraph_mode: NONE -> FULL"]),
        ("NONE", worker("FULL", [*IN_GRAPHS, decode(3)]), ["cudagraph_mode: NONE -> FULL"]),
        (
            "FULL",
            worker("FULL", [*IN_GRAPHS, decode(3)]),
            ["dispatch: padded decode steps ran eagerly, not in a full graph"],
        ),
        ("auto", worker("FULL_DECODE_ONLY", EAGER), ["dispatch: decode steps ran eagerly, not in a full graph"]),
        ("auto", worker("FULL", EAGER, config={"scalars": {"enforce_eager": True}}), []),
    ],
)
def test_the_graph_mode_against_the_request(asked, reporting, lines):
    found = read(reporting, case=asking(asked))
    assert (list(found.fallbacks), found.unverified) == (lines, ())


@pytest.mark.parametrize(
    "reporting",
    [
        worker("NONE", [prefill(6), decode(1, "piecewise")]),
        worker("NONE", [*EAGER, prefill(1, "full")]),
        worker("NONE", activity=Activity(None, [], {"full": 3, "piecewise": 0})),
    ],
)
def test_replays_that_fit_no_mode_are_still_a_fallback_from_none(reporting):
    assert read(reporting, case=asking("NONE")).fallbacks == (UNASKED,)


@pytest.mark.parametrize(
    ("asked", "reporting", "lines"),
    [
        ("auto", worker("NONE", EAGER), ()),
        ("auto", worker("NONE", EAGER, heard=False), ()),
        ("auto", worker("NONE", IN_GRAPHS), (UNASKED,)),
        ("FULL", worker("FULL", IN_GRAPHS), ()),
    ],
)
def test_enforce_eager_asks_for_no_graphs_unless_a_mode_is_named(asked, reporting, lines):
    assert read(reporting, case=asking(asked, engine={"enforce_eager": True})).fallbacks == lines


def test_a_model_that_is_compiled_unasked_is_a_fallback():
    found = read(worker(steps=EAGER, compiled_by="torch"), case={"axes": {"compilation_mode": "NONE"}})
    assert found.fallbacks == ("compilation_mode: NONE -> STOCK_TORCH_COMPILE",)


@pytest.mark.parametrize(
    ("loaded", "lines", "unverified"),
    [({"dtype": "float16"}, (), ()), ({"dtype": "float32"}, ("dtype: float16 -> float32",), ()), ({}, (), ("dtype",))],
)
def test_only_the_loaded_model_vouches_for_its_dtype(loaded, lines, unverified):
    reporting = worker(steps=EAGER, config={"scalars": {"dtype": "float16"}}, loaded=loaded)
    found = read(reporting, case={"engine": {"dtype": "float16"}})
    assert (found.fallbacks, found.unverified) == (lines, unverified)


def test_what_a_workload_saw_wins_over_the_configuration():
    on, off = {"enable_prefix_caching": True}, {"enable_prefix_caching": False}
    found = read(worker(steps=EAGER, config={"scalars": on}), case={"engine": on}, proved=off)
    assert found.fallbacks == ("enable_prefix_caching: True -> False",)


def test_a_closed_worker_leaves_every_request_and_figure_unknown():
    found = read(case={"axes": {"backend": "FLASH_ATTN", "cudagraph_mode": "NONE", "compilation_mode": "NONE"}})
    assert (found.fallbacks, found.unverified) == ((), ("backend", "cudagraph_mode", "compilation_mode", "workers"))
    known = {name: value for name, value in found.evidence.items() if value is not None}
    assert known == {"platform": "CudaPlatform", "engine_process": "multi-process", "workers": 0, "busy_workers": 0}


def test_an_engine_that_failed_keeps_what_it_was_built_as():
    case = asking("FULL", engine={"dtype": "float16"})
    found = read(worker("PIECEWISE", []), case=case, final=False, in_process=True)
    assert (found.requested["cudagraph_mode"], found.effective["cudagraph_mode"]) == ("FULL", "PIECEWISE")
    assert (found.fallbacks, found.unverified) == (("cudagraph_mode: FULL -> PIECEWISE",), ())
    assert (found.evidence["engine_process"], "dispatch" in found.evidence) == ("in-process", False)


def test_the_evidence_adds_up_the_workers():
    counters = {"num_cudagraph_captured": 4, "num_aot_compiles": 1, "dynamo_graphs": 2, "fx_graph_cache_hits": 5}
    steps = [prefill(8, "piecewise"), mixed(8, "piecewise"), decode(4, "full")]
    seen = RequestsSeen(["greedy"], prefix_hits=0, resumed=2, aborted=["queued"], new_blocks=1, highest_block=9)
    steps[1:] = [replace(step, context=40, requests_seen=seen) for step in steps[1:]]
    busy, idle = worker("FULL_AND_PIECEWISE", steps, counters=counters), worker("FULL_AND_PIECEWISE", [])
    assert read(busy, busy, idle, draft_tokens=3, accepted_tokens=1, preemptions=7).evidence == {
        "platform": "CudaPlatform",
        "engine_process": "multi-process",
        "workers": 3,
        "graphs_captured": 8,
        "compilations": 6,
        "compile_cache_loads": 10,
        "busy_workers": 2,
        "largest_batch": 4,
        "dispatch": {
            "decode": {"full": 1, "piecewise": 0, "eager": 0},
            "prefill": {"full": 0, "piecewise": 1, "eager": 0},
            "mixed": {"full": 0, "piecewise": 1, "eager": 0},
        },
        "draft_tokens": 3,
        "accepted_tokens": 1,
        "acceptance_rate": 0.3333,
        "preemptions": 7,
        "reached": {
            **{"context": 41, "batch": 4, "step_tokens": 8, "highest_block": 9, "blocks": None},
            **{"preempted": 4, "aborted": 2},
        },
    }


@pytest.mark.parametrize(("drafts", "rate"), [(5, 0), (0, None)])
def test_the_rate_when_nothing_was_accepted(drafts, rate):
    assert read(draft_tokens=drafts, accepted_tokens=0).evidence["acceptance_rate"] == rate


@pytest.mark.parametrize(("platform", "count", "shown"), [(IN_TREE, 0, 0), (VENDOR, 0, None), (VENDOR, 4, 4)])
def test_a_vendors_count_of_no_captures_is_not_believed(platform, count, shown):
    found = read(worker(counters={"num_cudagraph_captured": count}), platform=platform)
    assert found.evidence["graphs_captured"] == shown


@pytest.mark.parametrize(
    ("own_sizes", "drafts", "gap"), [(False, 1, {"from": 5, "to": 8}), (False, 0, None), (True, 1, None)]
)
def test_batches_that_vllms_default_sizes_leave_without_a_graph(own_sizes, drafts, gap):
    reporting = worker(config={"graphs": graphs("FULL"), "drafts": drafts})
    found = read(replace(reporting, configuration=None), reporting, own_sizes=own_sizes)
    assert found.evidence.get("batches_without_graph") == gap
