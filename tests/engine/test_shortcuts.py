"""The shortcuts change no verdict on real vLLM."""

import pytest

from harness.matrix import loader
from tests.engine.conftest import EAGER, PLANTED, QUICK
from tests.engine.reproducing import assert_scripts_follow_the_faults

pytestmark = [pytest.mark.engine, pytest.mark.slow]


def test_one_variable_or_one_unhashed_setting_makes_another_engine(project, small):
    """`compute_hash()` leaves the seed out."""
    variants = {"plain": {}, "variable": {"env": {"ANY": "1"}}, "setting": {"engine": {"seed": 1}}}
    axes = {"device": "cpu", "compilation_mode": "NONE", "v": variants, "cudagraph_mode": ["NONE", "FULL"]}
    project.matrix(model=small, env=QUICK, axes=axes)
    cases = project.run().results.cases
    assert [case.status for case in cases] == ["supported", "fallback"] * 3
    assert [case.shared_with for case in cases] == [name for case in cases[::2] for name in (None, case.name)]
    assert len(list((project.root / "cache/compile").iterdir())) == 3


@pytest.mark.parametrize("name", ["smoke", "cudagraph_modes", "engine_features", "speculative_decoding"])
def test_a_shipped_matrix_meets_its_rules_and_a_shared_engine_changes_nothing(project, small, whole_vocabulary, name):
    """A case that rests on another's engine takes the most shortcuts. One for each such engine runs again with none."""
    # The shipped EAGLE head needs all tokens, and three ranks need a vocabulary that they can share equally.
    model = whole_vocabulary if name in ("speculative_decoding", "engine_features") else small
    path, options = loader.shipped() / f"{name}.yaml", ["--device=cpu", f"--matrix-model={model}"]
    if name in ("smoke", "speculative_decoding"):  # No row of these compiles the model.
        project.env |= QUICK
    # The status of the fp8 cache depends on the processor and on the model. test_healthy.py has it.
    quick = project.run(path, *options, "-k", "not fp8_kv_cache", report="quick")
    assert [case.id for case in quick.results.cases if case.outcome != "passed"] == []
    assert all(case.shortcuts for case in quick.results.cases)
    sharing = {case.shared_with: case for case in quick.results.cases if case.shared_with}.values()
    if sharing:
        isolated = project.run(*(f"{path}::{case.id}" for case in sharing), *options, "--matrix-isolate")
        assert {case.id: (case.status, case.effective, case.shortcuts) for case in isolated.results.cases} == {
            case.id: (case.status, case.effective, []) for case in sharing
        }


def with_a_hidden_fault(project, model, fault, workloads, **settings):
    env = PLANTED | {"PLANTED_HIDDEN_FAULT": fault, "PLANTED_MARKER": str(project.root / "marker")}
    project.matrix(model=model, env=env, axes=EAGER | {"workload": workloads}, **settings)
    return project.run()


def test_the_arguments_of_lora_do_not_hide_a_fault_of_the_plain_engine(project, small):
    # The CPU's LoRA kernels need a spare slot for requests without an adapter.
    run = with_a_hidden_fault(project, small, "wrong_without_lora", ["text", "lora"], engine={"max_loras": 3})
    assert (run.code, run.statuses("workload")) == (1, {"text": "wrong_output", "lora": "supported"})
    assert "enable_lora" not in run.by("workload")["text"].arguments
    assert_scripts_follow_the_faults(project, run)


@pytest.mark.parametrize(("fault", "status"), [("wrong_once", "wrong_output"), ("crash_once", "crashed")])
def test_a_failure_that_comes_once_on_a_shared_engine_stands(project, small, fault, status):
    run = with_a_hidden_fault(project, small, fault, ["text", "sampling"])
    assert (run.code, run.statuses("workload")) == (1, {"text": "supported", "sampling": status})
    case = run.by("workload")["sampling"]
    assert [each.status for each in case.attempts] == ["supported", "supported"]
    if status == "crashed":
        assert "a race was lost" in case.cause.message
        assert "a race was lost" in run.log(case)
    (project.root / "marker").unlink()  # Now the fault strikes once more.
    assert_scripts_follow_the_faults(project, run)
