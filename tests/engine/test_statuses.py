"""Each status on real vLLM, with the fault planted in the engine."""

import pytest

from harness.workloads.text import plan as text_plan
from tests.engine.conftest import (
    EAGER,
    NO_PREFIX_CACHE,
    ONLY_TEXT,
    PLANTED,
    QUICK,
    faults,
    faults_by_variable,
    on,
    with_one_attempt,
)
from tests.engine.reproducing import assert_scripts_follow_the_faults
from tests.running import alive

pytestmark = pytest.mark.engine
STEP_FAULTS = {
    "first_call": text_plan.FIRST,
    "lone_prefill": text_plan.LONE,
    "padded_batch": text_plan.PADDED,
    "mixed_step": text_plan.MIXED,
    "prefix_cache": text_plan.CACHED,
    "full_context": text_plan.FULL,
    "last_call": text_plan.LAST,
}


@pytest.fixture(scope="module", params=["shortcuts", pytest.param("isolated", marks=pytest.mark.slow)])
def isolation(request):
    return ["--matrix-isolate"] if request.param == "isolated" else []


@pytest.mark.parametrize(
    ("engine", "backend"), [("current", "CPU_ATTN"), pytest.param("oldest", "TORCH_SDPA", marks=pytest.mark.more)]
)
def test_a_fallback_says_what_really_ran(tmp_path, small, engine, backend):
    project = on(engine, tmp_path)
    axes = EAGER | {"backend": ["auto", "FLASH_ATTN"], "cudagraph_mode": ["NONE", "FULL"]}
    project.matrix(model=small, env=QUICK, engine=NO_PREFIX_CACHE if engine == "oldest" else {}, axes=axes)
    run = project.run()
    assert run.code == 0
    assert [(case.status, case.fallbacks) for case in run.results.cases] == [
        ("supported", []),
        ("fallback", ["cudagraph_mode: FULL -> NONE"]),
        ("fallback", [f"backend: FLASH_ATTN -> {backend}"]),
        ("fallback", [f"backend: FLASH_ATTN -> {backend}", "cudagraph_mode: FULL -> NONE"]),
    ]
    for case in run.results.cases:
        assert [case.effective[axis] for axis in ("backend", "cudagraph_mode")] == [backend, "NONE"]
        assert (case.unverified, case.steps_not_run, case.judgement.weaker) == ([], {}, None)
    strict = project.run("--matrix-strict")
    assert (strict.code, [case.outcome for case in strict.results.cases]) == (1, ["passed", *["failed"] * 3])


@pytest.mark.slow
def test_each_step_of_the_workload_reveals_a_fault_that_no_other_does(project):
    engine = {"dtype": "bfloat16"}  # It has the widest tolerances.
    axes = EAGER | ONLY_TEXT | {"fault": faults("healthy", *STEP_FAULTS, "flat_probabilities")}
    project.matrix(env=PLANTED, engine=engine, axes=axes)
    run = with_one_attempt(project).run()
    cases = run.by("fault")
    for fault, case in cases.items():
        print(fault, case.judgement and case.judgement.measured)
    assert cases.pop("healthy").status == "supported"
    assert {case.status for case in cases.values()} == {"wrong_output"}
    flat = cases.pop("flat_probabilities").judgement
    assert flat.measured["max_gap"] < flat.tolerances["max_gap"]
    assert {fault: case.judgement.wrong_steps for fault, case in cases.items()} == {
        fault: [step] for fault, step in STEP_FAULTS.items()
    }
    assert_scripts_follow_the_faults(project, run, fork=True)


@pytest.mark.slow
def test_a_context_that_is_too_long_to_score_is_tested_as_far_as_it_can_be(project, models):
    variants = faults("healthy", "ignored_window")
    # Two layers take little from distant tokens. In bfloat16 the fault would stay within the rounding error.
    engine = {"max_model_len": 32768, "dtype": "float32"}
    axes = EAGER | ONLY_TEXT | {"v": variants}  # test_traffic.py goes to the end of such a context.
    project.matrix(model=str(models / "window"), env=PLANTED, engine=engine, axes=axes)
    run = with_one_attempt(project).run()
    healthy, faulty = run.results.cases
    assert (healthy.status, text_plan.FULL in healthy.unverified) == ("supported", True)
    assert (faulty.status, faulty.judgement.wrong_steps) == ("wrong_output", [text_plan.FULL])
    assert_scripts_follow_the_faults(project, run, fork=True)


@pytest.mark.slow
def test_an_engine_that_reports_logits_is_judged_by_its_tokens(project, small):
    axes = EAGER | {"fault": faults("healthy", "lone_prefill")}
    # The fault moves the small model's choice by 0.3 nats, which is within the limit on gaps for bfloat16.
    engine = {"logprobs_mode": "raw_logits", "dtype": "float32"}
    project.matrix(model=small, env=PLANTED, engine=engine, axes=axes)
    healthy, faulty = with_one_attempt(project).run().results.cases
    assert (healthy.status, "logprobs_mode" in healthy.unverified) == ("supported", True)
    assert faulty.status == "wrong_output"


@pytest.mark.slow
def test_failures_get_their_status_and_leave_no_process(project, small, tmp_path, isolation):
    pids = tmp_path / "pids"
    axis = faults("signal", "exit", "exception", "allocation", "nan", "refusal") | faults("hang", file=str(pids))
    axis["hang"]["timeouts"] = {"generate": 4}
    axis["small_cache"] = {"engine": {"kv_cache_memory_bytes": 2**18}}
    axis["other_refusal"] = {"engine": {"max_model_len": 10**6}}
    axis["healthy"] = {}
    refused = {"status": "rejected", "error": {"type": "ValueError", "match": "planted refusal|To serve"}}
    when = {"fault": ["refusal", "other_refusal", "small_cache", "healthy"]}
    project.matrix(model=small, env=PLANTED, axes=EAGER | {"fault": axis}, expect=[{"when": when, **refused}])
    run = project.run(*isolation)
    cases = run.by("fault")
    assert {
        fault: (case.status, case.cause and (case.cause.type, case.cause.phase)) for fault, case in cases.items()
    } == {
        "signal": ("crashed", ("SIGSEGV", "generate")),
        "exit": ("crashed", ("Exit", "generate")),
        "exception": ("crashed", ("ValueError", "generate")),
        "allocation": ("out_of_memory", ("RuntimeError", "build")),
        "nan": ("wrong_output", ("WrongOutput", "generate")),
        "refusal": ("rejected", ("ValueError", "build")),
        "hang": ("timeout", ("Timeout", "generate")),
        "small_cache": ("out_of_memory", ("ValueError", "build")),
        "other_refusal": ("rejected", ("ValidationError", "configure")),
        "healthy": ("supported", None),
    }
    assert [fault for fault, case in cases.items() if case.outcome != "failed"] == ["refusal"]
    assert "in planted_hang" in cases["hang"].cause.traceback
    assert not any(alive(int(pid)) for pid in pids.read_text().split())
    # A failure is tried again only if a shortcut may have caused it.
    further_attempts = [] if isolation else [("crashed", [])]
    assert [(each.status, each.shortcuts) for each in cases["signal"].attempts] == further_attempts
    if isolation:
        planted = ["signal", "exit", "exception", "allocation", "nan", "refusal"]
        assert_scripts_follow_the_faults(project, run, [cases[fault] for fault in planted], fork=True)


@pytest.mark.slow
def test_the_read_back_rests_on_evidence(project, small, tmp_path):
    pids = tmp_path / "pids"
    axis = faults_by_variable("claims_graphs", "closed_runner", "warning") | faults("stubborn", file=str(pids))
    axis["closed_runner"]["engine"] = {"attention_config": {"backend": "CPU_ATTN"}}
    axis["claims_graphs"]["engine"] = {"compilation_config": {"cudagraph_mode": "FULL"}}
    env = PLANTED | {"PLANTED_TOKEN": "not-for-the-report"}
    project.matrix(model=small, env=env, fallback_logs="running in eager mode", axes=EAGER | {"fault": axis})
    run = project.run("--matrix-strict")
    cases = run.by("fault")
    assert {fault: (case.status, case.outcome, case.unverified) for fault, case in cases.items()} == {
        "claims_graphs": ("fallback", "failed", []),
        "closed_runner": ("supported", "failed", ["backend"]),
        "warning": ("fallback", "failed", []),
        "stubborn": ("supported", "failed", ["additional_config.fault", "additional_config.file"]),
    }
    assert cases["closed_runner"].effective["backend"] is None
    assert "planted warning" in cases["warning"].fallbacks[0]
    assert_scripts_follow_the_faults(project, run, [cases["warning"]], fork=True)
    assert not any(alive(int(pid)) for pid in pids.read_text().split())
    assert "flood ***" in run.log(cases["stubborn"])
    assert len(run.log(cases["stubborn"])) < 1.1 * 2**20
    assert not any("not-for-the-report" in path.read_text() for path in run.folder.rglob("*") if path.is_file())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "fault", "status", "kind"),
    [
        ("current", "exception", "crashed", "ValueError"),
        ("current", "signal", "crashed", "SIGSEGV"),
        ("current", "refusal", "rejected", "ValueError"),
        ("current", "hang", "timeout", "Timeout"),
        ("oldest", "exception", "crashed", "ValueError"),
        ("oldest", "signal", "crashed", "SIGSEGV"),
    ],
)
def test_a_multi_process_engine_gives_the_workers_own_error(tmp_path, small, engine, fault, status, kind):
    project = on(engine, tmp_path)
    env = PLANTED | {"VLLM_ENABLE_V1_MULTIPROCESSING": "1"}
    project.matrix(model=small, env=env, timeouts={"generate": 20}, axes=EAGER | {"fault": faults(fault)})
    (case,) = project.run("--matrix-isolate").results.cases
    assert (case.status, case.cause.type) == (status, kind)
    assert fault != "hang" or "in planted_hang" in case.cause.traceback
