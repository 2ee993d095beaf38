"""Graphs that are really captured and replayed, by real vLLM on the simulated accelerator."""

import re

import pytest

from harness.run.readback.dispatch import EAGER_DRAFTER
from harness.run.readback.steps import ABOVE, KINDS
from harness.workloads.lora import requests as lora
from harness.workloads.sleep import requests as sleep
from harness.workloads.text import plan as text_plan
from scripts import engines
from tests.engine.conftest import ONLY_TEXT, faults, faults_by_variable, with_one_attempt
from tests.engine.reproducing import assert_scripts_follow_the_faults
from tests.running import TESTS, Project

pytestmark = pytest.mark.engine
slow = pytest.mark.slow
MATRICES = TESTS.parent / "examples/simchip/matrices"
PLANTED = {"PYTHONPATH": str(TESTS / "planted_graphs")}
V1, V2 = "simchip-v1", "simchip"
IN_GRAPHS = [kind for kind in KINDS if kind != ABOVE]
# What each fault comes to under FULL: the status, and the step of the workload or the line that names it.
GRAPH_FAULTS = {
    "baked_length": ("wrong_output", text_plan.FIRST),
    "reallocated_buffer": ("wrong_output", text_plan.FIRST),
    "padding_leaks": ("wrong_output", text_plan.FIRST),
    "padding_writes_cache": ("wrong_output", text_plan.PADDED),
    "baked_tile": ("wrong_output", text_plan.GRAPH_PREFILL),
    "baked_no_context": ("wrong_output", text_plan.GRAPH_CHUNK),
    "baked_split": ("wrong_output", text_plan.GRAPH_MIXED),
    "illegal_access": ("crashed", text_plan.GRAPH_PREFILL),
    "eager_padded_decode": ("fallback", "dispatch: padded decode steps ran eagerly, not in a full graph"),
    "eager_mixed": ("fallback", "dispatch: mixed, padded mixed steps ran eagerly, not in a full graph"),
}


def on_simchip(engine, root):
    """As a vendor has it: the harness and the plugin are installed beside vLLM."""
    project = Project(root)
    project.python = engines.engine(engine)
    project.env["SIMCHIP_STATE"] = str(root / "simchip")
    return project


def axes(mode, **more):
    return {"device": "simchip", "compilation_mode": "NONE", "cudagraph_mode": mode, **more}


def ways(case):
    """Each kind of step, with the ways in which it ran."""
    return {kind: {way for way, count in counts.items() if count} for kind, counts in case.evidence["dispatch"].items()}


def verdict(case):
    return case.status, case.cause.step if case.cause else "; ".join(case.fallbacks)


def test_every_kind_of_step_runs_in_a_graph_and_a_fault_there_is_found(tmp_path, small):
    project = on_simchip(V1, tmp_path)
    project.matrix(model=small, env=PLANTED, axes=axes("FULL", fault=faults_by_variable("healthy", "baked_split")))
    cases = with_one_attempt(project).run("--matrix-strict").by("fault")
    healthy = cases["healthy"]
    assert (healthy.status, healthy.outcome, healthy.simulated, healthy.steps_not_run) == (
        "supported",
        "passed",
        True,
        {},
    )
    assert ways(healthy) == {**{kind: {"full"} for kind in IN_GRAPHS}, ABOVE: {"eager"}}
    assert verdict(cases["baked_split"]) == GRAPH_FAULTS["baked_split"]


@slow
@pytest.mark.parametrize("engine", [V1, V2])
def test_each_graph_fault_gets_its_status_and_does_no_harm_without_graphs(tmp_path, small, engine):
    project = on_simchip(engine, tmp_path)
    project.matrix(model=small, env=PLANTED, axes=axes(["FULL", "NONE"], fault=faults(*GRAPH_FAULTS)) | ONLY_TEXT)
    run = with_one_attempt(project).run()
    cases = run.results.cases
    with_graphs, without = cases[: len(GRAPH_FAULTS)], cases[len(GRAPH_FAULTS) :]
    for case in with_graphs:
        print(case.axes["fault"], case.judgement and (case.judgement.wrong_steps, case.judgement.measured))
    assert {case.axes["fault"]: verdict(case) for case in with_graphs} == GRAPH_FAULTS
    assert {case.axes["fault"]: case.status for case in without} == dict.fromkeys(GRAPH_FAULTS, "supported")
    crashed = next(case for case in with_graphs if case.status == "crashed")
    assert (crashed.effective["backend"], crashed.effective["dtype"]) == ("SIM_ALWAYS", "float32")
    if engine == V1:
        assert_scripts_follow_the_faults(project, run, engine="simchip-alone", fork=True)


@slow
@pytest.mark.parametrize(("engine", "name"), [(V2, "graph_modes"), (V2, "backends"), (V1, "graph_modes")])
def test_a_grid_resolves_as_vllms_source_says(tmp_path, small, engine, name):
    run = on_simchip(engine, tmp_path).run(MATRICES / f"{name}.yaml", "--matrix-strict", f"--matrix-model={small}")
    assert run.code == 0
    for case in run.results.cases:
        assert (case.outcome, case.unverified, case.steps_not_run) == ("passed", [], {})
        if case.status != "rejected" and case.effective["cudagraph_mode"] in ("PIECEWISE", "FULL"):
            way = case.effective["cudagraph_mode"].lower()
            assert ways(case) == {**{kind: {way} for kind in IN_GRAPHS}, ABOVE: {"eager"}}


@slow
def test_speculation_two_ranks_breakable_graphs_and_the_vendors_workload(tmp_path):
    run = on_simchip(V2, tmp_path).run(MATRICES / "features.yaml", "--matrix-strict")
    ngram, breakable, ranks, repeatable = run.results.cases
    print(ngram.evidence)
    assert (run.code, {case.status for case in run.results.cases}) == (0, {"supported"})
    assert (ways(ngram)["decode"], ways(ngram)["drafter"]) == ({"full"}, {"eager"})
    assert (ways(breakable)["decode"], ways(breakable)["mixed"]) == ({"full"}, {"piecewise"})
    assert (ranks.evidence["workers"], ways(ranks)["decode"]) == (2, {"full"})
    assert [use.unit for use in ranks.memory] == ["0", "1"]
    assert (repeatable.workloads, repeatable.effective["enable_prefix_caching"]) == (["repeatable"], False)
    assert (list(ranks.files), list(ranks.facts)) == (["unit 0", "unit 1"], ["host_cores"])


@slow
@pytest.mark.parametrize("engine", [V1, V2])
def test_lora_and_sleep_run_through_graphs(tmp_path, small, engine):
    project = on_simchip(engine, tmp_path)
    project.matrix(model=small, axes=axes("FULL_DECODE_ONLY", workload=["lora", "sleep", "structured_output"]))
    run = project.run()
    # The small model is too poor to end a JSON document.
    assert (run.code, [case.unverified for case in run.results.cases]) == (0, [[], [], ["json"]])
    assert [ways(case)["padded_decode"] for case in run.results.cases] == [{"full"}] * 3
    memory = run.by("workload")["sleep"].evidence["sleep"]
    assert memory["released_bytes"] == memory["held_bytes"]


@slow
def test_sampling_says_which_of_the_v2_runners_samplers_drew(tmp_path, small):
    project = on_simchip(V2, tmp_path)
    project.matrix(model=small, axes=axes("FULL", workload="sampling"))
    (case,) = project.run().results.cases
    assert (case.status, case.unverified) == ("supported", [])
    assert list(case.evidence["samplers"].values()) == [["draw"], *[["fused_draw"]] * 3, ["draw"]]


@slow
def test_faults_of_sleep_and_of_lora_in_a_graph(tmp_path, small):
    project = on_simchip(V1, tmp_path)
    include = [{"fault": "baked_adapters", "workload": "lora"}]
    grid = axes("FULL_DECODE_ONLY", workload="sleep", fault=faults("cache_stays", "a_weight_is_lost", "baked_adapters"))
    project.matrix(model=small, env=PLANTED, axes=grid, exclude={"fault": "baked_adapters"}, include=include)
    steps = [sleep.ASLEEP, sleep.AFTER, lora.TOGETHER]
    run = with_one_attempt(project).run()
    assert [verdict(case) for case in run.results.cases] == [("wrong_output", step) for step in steps]
    assert_scripts_follow_the_faults(project, run, engine="simchip-alone", fork=True)


@slow
def test_a_drafters_graphs_an_idle_rank_and_the_eager_reference(tmp_path, small):
    project = on_simchip(V2, tmp_path)
    drafter = {"method": "draft_model", "model": "{model}", "num_speculative_tokens": 2}
    variants = {
        "drafter": {"engine": {"speculative_config": drafter}, "prove": {"acceptance_rate": 0.7}},
        "idle_rank": {
            "engine": {"data_parallel_size": 2},
            "workload": {"ranks": "idle"},
            "env": {"VLLM_ENABLE_V1_MULTIPROCESSING": 1, "OMP_NUM_THREADS": 1},
        },
        "eager_reference": {"judge": {"reference": "eager"}},
    }
    project.matrix(model=small, axes=axes("FULL_DECODE_ONLY", v=variants))
    run = project.run("--matrix-strict")
    cases = run.by("v")
    assert (run.code, set(run.statuses("v").values())) == (0, {"supported"})
    assert "full" in ways(cases["drafter"])["drafter"]
    assert (cases["idle_rank"].evidence["workers"], cases["idle_rank"].evidence["busy_workers"]) == (2, 1)
    assert "with SIM_UNIFORM_BATCH" in cases["eager_reference"].judgement.weaker


@slow
def test_a_leak_on_a_real_engine_is_charged_once_and_the_next_case_takes_the_other_unit(tmp_path, small):
    project = on_simchip(V1, tmp_path)
    variants = faults("leak", "healthy") | {"too_large": {"engine": {"kv_cache_memory_bytes": 2 * 2**30}}}
    project.matrix(model=small, env=PLANTED, timeouts={"memory": 2}, axes=axes("NONE", v=variants))
    cases = project.run().by("v")
    assert [(case.status, case.memory[0].unit) for case in cases.values()] == [
        ("leaked", "0"),
        ("supported", "1"),
        ("out_of_memory", "1"),
    ]


@slow
def test_simchip_does_not_pass_for_the_cpu(tmp_path, small):
    project = on_simchip(V1, tmp_path)
    project.matrix(model=small, axes={"device": "cpu"})
    (case,) = project.run().results.cases
    assert (case.status, case.cause.message.endswith("the platform of the device simchip")) == ("blocked", True)


@slow
@pytest.mark.parametrize("engine", [V1, V2])
def test_simchip_builds_with_vllms_own_share_of_memory(tmp_path, small, engine):
    project = on_simchip(engine, tmp_path)
    project.matrix(model=small, engine={"gpu_memory_utilization": None}, axes=axes("NONE"))
    (case,) = project.run().results.cases
    assert (case.status, "gpu_memory_utilization" in case.arguments) == ("supported", False)


@slow
def test_a_draft_model_that_leaves_its_graphs_unused_is_a_fallback(tmp_path, small):
    project = on_simchip(V2, tmp_path)
    engine = {"speculative_config": {"method": "draft_model", "model": "{model}", "num_speculative_tokens": 2}}
    env = PLANTED | {"PLANTED_FAULT": "eager_drafter"}
    project.matrix(model=small, engine=engine, env=env, axes=axes("FULL_DECODE_ONLY"))
    (case,) = project.run().results.cases
    assert verdict(case) == ("fallback", EAGER_DRAFTER)


@slow
@pytest.mark.parametrize("entrypoint", ["offline", "server"])
def test_an_engine_that_steps_for_ever_is_stopped_before_its_deadline(tmp_path, small, entrypoint):
    project = on_simchip(V1, tmp_path)
    env = PLANTED | {"PLANTED_FAULT": "long_request_never_fits"}
    project.matrix(model=small, env=env, entrypoint=entrypoint, axes=axes("NONE"))
    (case,) = with_one_attempt(project).run().results.cases
    assert (case.status, case.cause.type) == ("timeout", "EngineStalled")
    assert re.search(r"requests of \[1024\] tokens wait; ([\d,]+) of the KV cache's \1 blocks", case.cause.message)


@slow
@pytest.mark.parametrize("engine", [V1, V2])
def test_a_model_that_cannot_be_looked_into_is_judged_by_its_output(tmp_path, small, engine):
    project = on_simchip(engine, tmp_path)
    grid = axes("FULL", dtype="float32", fault=faults_by_variable("healthy", "padding_leaks", "ignores_dtype"))
    project.matrix(model=small, env=PLANTED | {"SIMCHIP_OPAQUE": 1}, axes=grid)
    healthy, faulty, coarser = with_one_attempt(project).run().results.cases
    print(coarser.judgement)
    assert (healthy.status, healthy.outcome, healthy.unverified) == ("supported", "passed", ["dtype"])
    assert (healthy.effective["backend"], healthy.effective["cudagraph_mode"]) == (None, "FULL")
    assert verdict(faulty) == GRAPH_FAULTS["padding_leaks"]
    assert (coarser.status, "are those of bfloat16, not of float32" in verdict(coarser)[1]) == ("fallback", True)
