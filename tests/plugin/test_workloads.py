"""Workloads on the stand-in engine: which ones a case runs, those of another package, and the user's own checks."""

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
    "judge_measures_nan": "malformed at measured.error: Input should be a finite number",
}


def echo(how, run=(), **options):
    return {"engine": {"echo": how, "additional_config": options}, "workload": {"run": list(run)}}


def checking(*names, **settings):
    return {"checks": [f"own_checks.py:{name}" for name in names], **settings}


def steered(run=(), prompts=(), **options):
    return {"engine": {"additional_config": options}, "workload": {"run": list(run), "prompts": list(prompts)}}


OPTIMIZED = {"env": {"PYTHONOPTIMIZE": "1"}}
CHECKS = {name: checking(name) for name in ("passes", "raises", "returns", "awaits")} | {
    "fails": checking("fails", "passes", "fails_without_words"),
    "optimized": checking("fails_without_words", **OPTIMIZED),
    "optimized_helper": checking("fails_in_a_helper", **OPTIMIZED),
    "fails_then_returns": checking("fails", "returns"),
}
UNJUDGEABLE = {"engine": {"use_fp64_gumbel": True, "logprobs_mode": "processed_logprobs"}}
REQUESTS = {
    "unjudgeable_extra": UNJUDGEABLE,
    "unjudgeable_named": UNJUDGEABLE | {"workload": {"run": ["text", "sampling"]}},
    "own_prompts": steered(prompts=["Our own text", "More"]),
    "own_prompt_too_long": steered(prompts=["x" * 1024]),
    "refuses_requests": steered(fail="refuses_requests"),
    "refuses_after_a_step": steered(fail="refuses_after_a_step"),
    "wrong_then_refused": echo("refused", fail="wrong_output"),
    "text_of_a_pooling_model": steered(["text"], runner="pooling"),
    "pooling_of_a_text_model": steered(["text", "pooling"]),
    "nothing_suits": steered(runner="pooling", architecture="StandInForTokenClassification"),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("workloads"))
    site = install_workloads(project, echo="vendor_workloads:Echo")
    for name in ("vendor_workloads.py", "vendor_requests.py"):
        shutil.copy(Path(__file__).with_name(name), site)
    for name in ("own_checks.py", "own_helpers.py"):
        shutil.copy(Path(__file__).with_name(name), project.root / "matrices")
    variants = {how: echo(how, ["echo"]) for how in ("wrong", "crash_in_a_step", *OWN_ERRORS)}
    variants |= {
        "called_for": echo("right"),
        "not_called_for": {},
        "crash_in_no_step": echo("crash_in_no_step"),
        "text_wrong_too": echo("malformed", fail="wrong_output"),
    }
    project.matrix(**STAND_IN_SETTINGS, axes={"device": "cpu", "v": variants | CHECKS | REQUESTS})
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
    assert (cases["called_for"].status, cases["called_for"].workloads) == ("supported", ["text", "traffic", "echo"])
    assert (cases["not_called_for"].status, cases["not_called_for"].workloads) == ("supported", ["text", "traffic"])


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


def test_checks_get_the_engine_after_the_workloads(cases):
    case = cases["passes"]
    assert (case.status, case.workloads) == ("supported", ["text", "traffic", "checks"])
    assert case.evidence["checks"] == {"own_checks.py:passes": "passed"}


def test_a_checks_assertion_is_wrong_output_in_its_step_and_the_others_still_run(cases):
    case = cases["fails"]
    assert (case.status, case.cause.type, case.cause.step) == ("wrong_output", "AssertionError", "own_checks.py:fails")
    assert case.cause.message == "own_checks.py:fails: the engine had been used"
    assert 'own_checks.py", line 9, in fails' in case.cause.traceback
    assert list(case.evidence["checks"].values()) == ["failed", "passed", "failed"]


def test_any_other_exception_of_a_check_is_a_crash(cases):
    case = cases["raises"]
    assert (case.status, case.cause.type, case.cause.step) == ("crashed", "ValueError", "own_checks.py:raises")
    assert (case.workloads, case.evidence["workloads_unfinished"]) == (["text", "traffic"], ["checks"])


@pytest.mark.parametrize(("name", "value"), [("returns", "False"), ("awaits", "<coroutine")])
def test_a_check_that_returns_something_has_checked_nothing(cases, name, value):
    assert cases[name].status == "blocked"
    assert cases[name].cause.message.startswith(f"the check own_checks.py:{name} returned {value}")


@pytest.mark.parametrize("name", ["optimized", "optimized_helper"])
def test_optimizing_python_lets_no_check_pass_by_disarming_it(cases, name):
    assert (cases[name].status, cases[name].cause.message.split()[0]) == ("blocked", "PYTHONOPTIMIZE")


def test_a_feature_that_cannot_be_judged_is_unverified_and_blocks_a_case_that_names_it(cases):
    extra, named = cases["unjudgeable_extra"], cases["unjudgeable_named"]
    assert (extra.status, extra.workloads, "sampling" in extra.unverified) == ("supported", ["text", "traffic"], True)
    assert (named.status, named.cause.message) == ("blocked", extra.steps_not_run["sampling"])


@pytest.mark.parametrize("name", ["fails_then_returns", "wrong_then_refused"])
def test_what_stops_the_engine_later_hides_no_wrong_output(cases, name):
    assert cases[name].status == "wrong_output"


def test_own_prompts_are_judged_in_a_step_of_their_own(run, cases):
    own, plain = cases["own_prompts"], cases["not_called_for"].judgement
    assert (own.status, own.judgement.requests - plain.requests) == ("supported", 2)
    assert own.judgement.tokens - plain.tokens == 32
    assert "vllm-matrix: own prompts: prompts of [12, 4] tokens" in run.log(own)


def test_an_own_prompt_that_fills_the_context_blocks_the_case(cases):
    case = cases["own_prompt_too_long"]
    said = "one of workload.prompts has 1,024 tokens, and max_model_len is 1,024"
    assert (case.status, case.cause.message) == ("blocked", said)


@pytest.mark.parametrize(("name", "status"), [("refuses_requests", "rejected"), ("refuses_after_a_step", "crashed")])
def test_an_error_is_a_refusal_only_before_the_engine_has_taken_a_step(cases, name, status):
    cause = cases[name].cause
    assert (cases[name].status, cause.type, cause.step) == (status, "ValueError", "first call")
    assert cause.message == "the stand-in takes no such request"


@pytest.mark.parametrize(("named", "kind"), [("text", "pooling"), ("pooling", "text")])
def test_a_named_workload_on_another_kind_of_model_is_skipped(cases, named, kind):
    case = cases[f"{named}_of_a_{kind}_model"]
    said = f"the workload {named} needs a model for {named}, and {STAND_IN_SETTINGS['model']} is for {kind}"
    assert (case.status, case.reason) == ("skipped", said)


def test_a_model_that_no_workload_suits_is_blocked(cases):
    assert (cases["nothing_suits"].status, cases["nothing_suits"].cause.type) == ("blocked", "NoWorkload")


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
