"""Workloads that another package adds through its entry points, on the stand-in engine."""

import shutil
from pathlib import Path

import pytest

import harness
from tests.plugin.packages import install_workloads
from tests.running import STAND_IN_SETTINGS, Project

OWN_ERRORS = {
    "malformed": "the output of the workload echo is malformed at 0",
    "requests_raise": "ValueError: a slip of the requests",
    "options_lack_a_file": "FileNotFoundError",
    "judge_raises": "ValueError: a slip of the judge",
    "judge_lacks_a_file": "FileNotFoundError",
    "judge_skips": "no verdict today",
    "judge_returns_nothing": "returned None",
}


def echo(how, run=(), **options):
    return {"engine": {"echo": how, "additional_config": options}, "workload": {"run": list(run)}}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("workloads"))
    site = install_workloads(project, echo="vendor_workloads:Echo")
    for name in ("vendor_workloads.py", "vendor_requests.py"):
        shutil.copy(Path(__file__).with_name(name), site)
    variants = {how: echo(how, ["echo"]) for how in ("wrong", "crash_in_a_step", *OWN_ERRORS)}
    variants |= {
        "called_for": echo("right"),
        "not_called_for": {},
        "crash_in_no_step": echo("crash_in_no_step"),
        "text_wrong_too": echo("malformed", fail="wrong_output"),
    }
    project.matrix(**STAND_IN_SETTINGS, axes={"device": "cpu", "v": variants})
    project.matrix(
        "axis",
        **STAND_IN_SETTINGS,
        engine={"seed": 1},
        devices={"cpu": {"engine": {"swap_space": 2}}},
        axes={"device": "cpu", "workload": ["text", "Echo"]},
    )
    return project.run()


@pytest.fixture(scope="module")
def cases(run):
    return {case.axes.get("v") or case.axes["workload"]: case for case in run.results.cases}


def test_each_workload_on_the_axis_is_a_cell_with_its_own_engine(cases):
    for name in ("text", "echo"):
        case = cases[name]
        assert (case.id, case.status, case.workloads) == (f"workload={name}-device=cpu", "supported", [name])
        assert case.shared_with is None
    assert cases["echo"].evidence["echoed_in"] == "float32"


def test_its_engine_arguments_lie_between_the_devices_and_the_cases(cases):
    assert [cases["echo"].arguments[name] for name in ("seed", "swap_space", "cpu_offload_gb")] == [1, 7, 7]
    assert (cases["text"].arguments["swap_space"], "cpu_offload_gb" in cases["text"].arguments) == (2, False)


def test_a_case_that_names_none_runs_those_that_it_calls_for(cases):
    assert (cases["called_for"].status, cases["called_for"].workloads) == ("supported", ["text", "echo"])
    assert (cases["not_called_for"].status, cases["not_called_for"].workloads) == ("supported", ["text"])


def test_its_judge_makes_wrong_output(cases):
    assert (cases["wrong"].status, cases["wrong"].cause.message) == ("wrong_output", "the echo was [2, 1]")


@pytest.mark.parametrize(("how", "message"), OWN_ERRORS.items())
def test_an_error_of_its_own_blocks_that_case_alone(cases, how, message):
    case = cases[how]
    assert (case.status, case.outcome, case.cause.type) == ("blocked", "error", "InternalError")
    assert message in case.cause.message


def test_an_error_of_its_own_hides_no_wrong_output_of_another(cases):
    assert (cases["text_wrong_too"].status, cases["text_wrong_too"].effective["dtype"]) == ("wrong_output", "float32")


@pytest.mark.parametrize(("how", "step"), [("crash_in_a_step", "the echo"), ("crash_in_no_step", None)])
def test_a_crash_of_the_engine_is_under_its_own_step_and_never_an_earlier_workloads(cases, how, step):
    assert (cases[how].status, cases[how].cause.step) == ("crashed", step)


@pytest.mark.slow
def test_a_broken_entry_point_blocks_the_cases_that_might_need_it(project):
    install_workloads(project, broken="no_such_module:Workload")
    variants = {name: {"workload": {"run": name}} for name in ("text", "broken")} | {"any": {}}
    project.matrix(**STAND_IN_SETTINGS, axes={"device": "cpu", "v": variants})
    run = project.run()
    assert (run.code, run.statuses("v")) == (1, {"text": "supported", "broken": "blocked", "any": "blocked"})
    assert "broken = no_such_module:Workload fails: ModuleNotFoundError" in run.by("v")["any"].cause.message


@pytest.mark.parametrize(
    "text", ["axes: {device: cpu, workload: [txet]}", "axes: {device: cpu}\nworkload: {run: txet}"]
)
def test_a_misspelt_workload_is_a_bad_matrix(tmp_path, text):
    (tmp_path / "m.yaml").write_text(text)
    with pytest.raises(harness.UserError, match=r"m\.yaml:\d: .*unknown workload 'txet'.*'text'"):
        harness.load_matrix(tmp_path / "m.yaml")


def test_a_mapping_axis_named_workload_is_labelled_variants_as_released(project):
    variants = {"Small": {}, "large": {"workload": {"shrink": False}}}
    path = project.matrix(axes={"device": "cpu", "workload": variants}, include={"workload": "Small", "device": "cuda"})
    cases = harness.load_matrix(path).cases
    assert {case.id: (case.settings().workload.shrink, case.settings().workload.run) for case in cases} == {
        "workload=Small-device=cpu": (True, []),
        "workload=large-device=cpu": (False, []),
        "workload=Small-device=cuda": (True, []),
    }
