"""Each workload on real vLLM: healthy, and with faults planted in the engine that `text` does not meet."""

import re

import pytest
import yaml

from harness.matrix import loader
from harness.workloads.lora import requests as lora
from harness.workloads.sampling import requests as sampling
from harness.workloads.structured_output import requests as structured_output
from tests.engine.conftest import EAGER, PLANTED, QUICK, faults, faults_by_variable, on, with_one_attempt
from tests.engine.reproducing import assert_scripts_follow_the_faults
from tests.running import TESTS

pytestmark = pytest.mark.engine
slow = pytest.mark.slow
# The CPU's LoRA kernels take the index -1, which means no adapter, for the last slot. So that one must stay empty.
SPARE_SLOT = {"max_loras": 3}
MINIATURES = "--matrix-model=miniature:auto"
# The step that each fault is found in.
SAMPLING_FAULTS = {
    "ignored_temperature": sampling.TEMPERATURE,
    "ignored_top_k": sampling.TEMPERATURE,
    "ignored_top_p": sampling.TRUNCATION,
    "ignored_min_p": sampling.TRUNCATION,
    "top_k_cuts_too_much": sampling.TRUNCATION,
    "top_p_cuts_too_much": sampling.TRUNCATION,
    "min_p_cuts_too_much": sampling.TRUNCATION,
    "ignored_seed": sampling.SEEDS,
    "ignored_presence_penalty": sampling.PENALTIES,
    "ignored_frequency_penalty": sampling.PENALTIES,
    "ignored_repetition_penalty": sampling.PENALTIES,
    "ignored_logit_bias": sampling.ENDINGS,
    "ignored_min_tokens": sampling.ENDINGS,
    "ignored_stop": sampling.ENDINGS,
    "one_seed_for_all_completions": sampling.SEEDS,
    "prompt_logprobs_a_token_late": sampling.PROMPT_LOGPROBS,
    "ignored_allowed_tokens": sampling.ALLOWED,
    "ignored_bad_words": sampling.BAD_WORD,
}
FAULTS = {
    "sampling": SAMPLING_FAULTS,
    "structured_output": dict.fromkeys(("ignored_grammar", "grammar_for_all"), structured_output.CONSTRAINED),
    "lora": dict.fromkeys(("ignored_adapter", "swapped_adapters"), lora.TOGETHER),
}
OTHER_MODELS = {
    "pooling": {"first_token_for_the_mean": "embed, alone", "neighbours_in_the_mean": "embed, uneven batch"},
    "image": dict.fromkeys(("ignored_input", "stale_input"), "two images and a text"),
    "audio": dict.fromkeys(("ignored_input", "stale_input"), "two sounds"),
}


def verdicts(run):
    for case in run.results.cases:
        print(case.id, case.judgement and case.judgement.measured, case.cause and case.cause.message)
    return [(case.status, case.cause and case.cause.step) for case in run.results.cases]


def test_workloads_share_an_engine_and_each_has_its_own_status(project, small):
    workloads = ["text", "sampling", "structured_output", "lora", "sleep"]
    axes = EAGER | {"workload": workloads, "fault": faults_by_variable("swapped_adapters")}
    project.matrix(model=small, env=PLANTED, engine=SPARE_SLOT, axes=axes)
    cases = with_one_attempt(project).run().by("workload")
    assert {name: case.status for name, case in cases.items()} == {
        **dict.fromkeys(workloads[:3], "supported"),
        "lora": "wrong_output",
        "sleep": "rejected",
    }
    assert [cases[name].shared_with for name in workloads[:3]] == [None, cases["text"].name, cases["text"].name]
    # The small model is too poor to end a JSON document.
    assert [(cases[name].workloads, cases[name].unverified) for name in workloads[:3]] == [
        (["text"], []),
        (["sampling"], []),
        (["structured_output"], ["json"]),
    ]


@slow
@pytest.mark.parametrize("workload", FAULTS)
def test_each_fault_fails_its_workload_and_its_script(project, small, workload):
    planted = FAULTS[workload]
    axes = EAGER | {"fault": faults(*planted), "workload": workload}
    project.matrix(model=small, env=PLANTED, engine=SPARE_SLOT, axes=axes)
    run = with_one_attempt(project).run()
    assert verdicts(run) == [("wrong_output", step) for step in planted.values()]
    assert_scripts_follow_the_faults(project, run, fork=True)


@slow
def test_faults_that_only_a_fused_sampler_has_and_a_temperature_that_is_too_high(project, small):
    reused = [
        "fused_with_one_random_number",
        *(f"fused_with_one_number_for_each_{each}" for each in ("step", "request")),
    ]
    axes = EAGER | {"fault": faults("healthy_fused_sampler", *reused, "temperature_too_high"), "workload": "sampling"}
    project.matrix(model=small, env=PLANTED, axes=axes)
    run = with_one_attempt(project).run()
    assert [status for status, _ in verdicts(run)] == ["supported", *["wrong_output"] * 4]
    assert run.results.cases[0].steps_not_run == {}
    assert_scripts_follow_the_faults(project, run, fork=True)


@slow
def test_text_is_blind_to_those_faults(project, small):
    planted = [name for each in FAULTS.values() for name in list(each)[:2]]
    project.matrix(model=small, env=PLANTED, axes=EAGER | {"fault": faults(*planted), "workload": "text"})
    assert verdicts(project.run()) == [("supported", None)] * len(planted)


@slow
@pytest.mark.parametrize("workload", OTHER_MODELS)
def test_each_fault_fails_the_workload_of_another_kind_of_model(project, models, workload):
    planted = OTHER_MODELS[workload]
    model = {"model": str(models / "one_tile")} if workload == "image" else {}
    project.matrix(**model, env=PLANTED, axes=EAGER | {"fault": faults(*planted), "workload": workload})
    run = with_one_attempt(project).run()
    assert verdicts(run) == [("wrong_output", step) for step in planted.values()]
    assert_scripts_follow_the_faults(project, run, fork=True)


@slow
@pytest.mark.parametrize(
    ("fault", "status"), [("crashing_adapter", "crashed"), ("adapter_spoils_the_model", "wrong_output")]
)
def test_a_workload_that_spoils_the_engine_fails_no_other(project, small, fault, status):
    axes = EAGER | {"workload": ["lora", "text"], "fault": faults_by_variable(fault)}
    project.matrix(model=small, env=PLANTED, engine=SPARE_SLOT, axes=axes)
    run = project.run("--matrix-strict")
    cases = run.results.cases
    assert [(case.status, case.outcome) for case in cases] == [(status, "failed"), ("supported", "passed")]
    assert_scripts_follow_the_faults(project, run, fork=True)


@slow
def test_a_case_runs_what_its_arguments_and_its_model_call_for(project, small):
    variants = {
        "lora": {"model": small, "engine": {"enable_lora": True, **SPARE_SLOT}},
        "grammar": {"engine": {"structured_outputs_config": {"backend": "guidance"}}},
        "embedding": {"model": "sentence-transformers/all-MiniLM-L6-v2"},
        "whisper": {"model": "openai/whisper-tiny"},
        "refused": {"model": small, "engine": {"enable_lora": False}, "workload": {"run": "lora"}},
    }
    project.matrix(env=QUICK, axes=EAGER | {"v": variants})
    assert [(case.status, case.workloads, case.unverified) for case in project.run().results.cases] == [
        ("supported", ["text", "traffic", "lora"], []),
        ("supported", ["text", "traffic", "structured_output"], []),
        ("supported", ["pooling"], []),
        ("supported", ["audio"], []),
        ("rejected", [], []),
    ]


@slow
def test_the_oldest_vllm_is_right_but_ignores_a_seed_beside_a_request_without_one(tmp_path, small):
    project = with_one_attempt(on("oldest", tmp_path))
    workloads = ["sampling", "text", "structured_output", "lora"]
    project.matrix(
        model=small,
        env=QUICK,
        engine=SPARE_SLOT | {"dtype": "float32"},  # In bfloat16 one of its kernels is wrong, as test_healthy.py shows.
        axes=EAGER | {"workload": workloads},
        include={"workload": "pooling", "model": "sentence-transformers/all-MiniLM-L6-v2"},
    )
    assert verdicts(project.run()) == [("wrong_output", sampling.SEEDS), *[("supported", None)] * 4]
    project.env |= QUICK
    shipped = project.run(loader.shipped() / "features.yaml", "-k", "cpu and offline and sampling", MINIATURES)
    assert [(case.status, case.outcome) for case in shipped.results.cases] == [("wrong_output", "xfailed")]


@slow
def test_the_shipped_matrix_meets_its_rules_with_no_network(project):
    """`benchmarks.matrices features` runs it with its default models, which can take an hour."""
    project.env |= QUICK | {"HF_HUB_OFFLINE": "1"}
    run = project.run(loader.shipped() / "features.yaml", "--device=cpu", MINIATURES)
    verdicts(run)
    assert run.code == 0
    assert {case.status for case in run.results.cases if not case.expected} == {"supported"}
    # Random weights seldom repeat a token or a phrase, and may not end a JSON document.
    unverified = {name for case in run.results.cases for name in case.unverified}
    assert unverified <= {"bad phrase", "presence_penalty", "json"}


@slow
def test_the_example_of_moving_a_test(project):
    page = (TESTS.parent / "docs/how-to/migrating.md").read_text()
    matrix, check = (re.search(f"```{language}\n(.*?)```", page, re.DOTALL)[1] for language in ("yaml", "python"))
    (project.root / "matrices/my_checks.py").write_text(check)
    on_the_cpu = yaml.safe_load(matrix) | {"model": None, "env": QUICK, "axes": EAGER}
    project.matrix(**on_the_cpu)
    run = project.run("--matrix-strict")
    (case,) = run.results.cases
    assert (run.code, case.evidence["checks"]) == (0, {"my_checks.py:stop_strings": "passed"})
    assert "own prompts: prompts of [" in run.log(case)
