"""Vendors' messages, and slips that look like refusals, planted in real vLLM as it loads weights."""

import pytest

from tests.engine.conftest import EAGER, PLANTED, faults, on
from tests.engine.reproducing import assert_scripts_follow_the_faults

pytestmark = [pytest.mark.engine, pytest.mark.slow]
GAUDI = "[Rank:0] FATAL ERROR :: MODULE:PT_DEVMEM Allocation failed for size::1048576 (1)MB"
AMD = "Memory access fault by GPU node-2 (Agent handle: 0x38b6960) on address 0x1000. Reason: Page not present."
ECC = "CUDA error: uncorrectable ECC error encountered"
REFUSED = {"status": "rejected", "error": {"type": "ValueError"}}


def saying(fault, text):
    return faults(fault, text=text)[fault]


def test_each_gets_its_status_and_a_faulty_unit_takes_no_more_cases(project, small):
    axis = {"gaudi": saying("raises", GAUDI), "ecc": saying("raises", ECC)} | faults("slip", "refusal")
    # vLLM's configuration is a pydantic class, which gathers what its validators raise.
    axis["validator"] = {"engine": {"max_model_len": 10**6}}
    expect = [{"when": {"v": ["slip", "refusal", "validator"]}, **REFUSED}]
    axes = EAGER | {"device": "acme", "v": axis}
    project.matrix(model=small, env=PLANTED, devices=project.acme(0, 0), axes=axes, expect=expect)
    run = project.run()
    cases = run.by("v")
    assert {label: (case.status, case.outcome, case.memory[0].unit) for label, case in cases.items()} == {
        "gaudi": ("out_of_memory", "failed", "0"),
        "ecc": ("blocked", "error", "0"),
        "slip": ("crashed", "failed", "1"),
        "refusal": ("rejected", "passed", "1"),
        "validator": ("rejected", "passed", "1"),
    }
    assert [ECC in problem for problem in run.results.problems] == [True]
    assert "the warm-up stopped early" not in run.log(cases["refusal"])
    assert_scripts_follow_the_faults(project, run, [cases["gaudi"], cases["slip"]])


@pytest.mark.parametrize("engine", ["current", "oldest"])
def test_the_last_words_of_a_worker_that_aborts_are_the_cause(tmp_path, small, engine):
    project = on(engine, tmp_path)
    env = PLANTED | {"VLLM_ENABLE_V1_MULTIPROCESSING": "1"}
    project.matrix(model=small, env=env, axes=EAGER | {"v": {"amd": saying("aborts", AMD)}})
    run = project.run("--matrix-isolate")
    (case,) = run.results.cases
    assert (case.status, case.cause.type, case.cause.message.startswith(AMD)) == ("crashed", "SIGABRT", True)
    assert_scripts_follow_the_faults(project, run, engine=engine)
