"""The hooks of a vendor's conftest.py, on the stand-in engine. `vendor_conftest.py` has them."""

import dataclasses
import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest

import harness
from harness.cli import main
from harness.plugin.user_hooks import HookCaller
from tests.running import STAND_IN_SETTINGS, Project

SECRET = "not-for-the-report"
IN_THE_FOLDER = """
def pytest_matrix_case_settings(case):
    if case.axes["v"] == "amended":
        return {"engine": {"by_folder": "folder", "by_axis": "folder"}}
"""


def does(**options):
    return {"engine": {"additional_config": options}}


@pytest.fixture(scope="module")
def vendor(tmp_path_factory):
    project = Project(root := tmp_path_factory.mktemp("hooks"))
    shutil.copy(Path(__file__).with_name("vendor_conftest.py"), root / "conftest.py")
    (root / "matrices/conftest.py").write_text(IN_THE_FOLDER)
    project.env["SOME_TOKEN"] = SECRET
    plain = ["skipped", "skip_raises", "setup_exits", "setup_skips", "teardown_raises", "result_raises"]
    variants = {label: {} for label in plain} | {
        "amended": {"engine": {"by_axis": "axis"}},
        "wrong_and_teardown_raises": does(fail="wrong_output"),
        "skips_second_try": does(fail="crashed"),
    }
    project.matrix(
        **STAND_IN_SETTINGS,
        engine=dict.fromkeys(["by_matrix", "by_root"], "matrix"),
        axes={"device": "cpu", "v": variants},
        include={"device": "cuda", "v": "skipped", "requires": {"packages": ["no-such-package"]}},
    )
    leaks = does(at={"shutdown": ["leak"]}, memory=str(root / "acme.json"))
    axes = {"device": "acme", "v": {"setup_raises": {}, "leaks": leaks}}
    project.matrix("card", **STAND_IN_SETTINGS, devices=project.acme(0), timeouts={"memory": 0.1}, axes=axes)
    return project


@pytest.fixture(scope="module")
def run(vendor):
    return vendor.run()


@pytest.fixture(scope="module")
def cases(run):
    return {case.axes["v"]: case for case in run.results.cases if case.device != "cuda"}


def calls(vendor, label):
    lines = map(json.loads, (vendor.root / "calls").read_text().splitlines())
    return [(hook, units) for case, hook, units in lines if case == label]


def test_settings_lie_over_the_matrix_and_under_what_the_id_names(cases):
    given = {name: value for name, value in cases["amended"].arguments.items() if name.startswith("by_")}
    assert given == {"by_matrix": "matrix", "by_root": "root", "by_folder": "folder", "by_axis": "axis"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"timeuots": {}}, "timeuots"),
        ({"timeouts": {"build": "soon"}}, "number"),
        ({"workload": {"run": "txet"}}, "unknown workload"),
        ({"stage": "config"}, "only a matrix can set 'stage'"),
        ({"contract": True}, "only a matrix can set 'contract'"),
        (3, "not iterable"),
    ],
)
def test_bad_settings_are_refused_with_the_hook_and_the_case(project, settings, message):
    (case,) = harness.load_matrix(project.matrix(axes={"device": "cpu"})).cases
    config = Mock(**{"option.matrix_budget": None, "hook.pytest_matrix_case_settings.return_value": [settings]})
    with pytest.raises(harness.UserError, match=f"^pytest_matrix_case_settings, for m::device=cpu: .*{message}"):
        HookCaller(config).with_settings(case)


def test_a_settings_hook_that_raises_stops_the_run_as_a_bad_matrix_does(project):
    (project.root / "conftest.py").write_text("def pytest_matrix_case_settings(case):\n    return {}['board']\n")
    project.stand_in({"only": {}})
    run = project.run()
    assert (run.code, "raised KeyError: 'board'" in run.output, "Traceback" in run.output) == (4, True, False)


@pytest.mark.parametrize(("label", "reason"), [("skipped", "not on this board"), ("setup_skips", "the card is hot")])
def test_a_hook_skips_a_case_with_its_reason(cases, label, reason):
    assert (cases[label].status, cases[label].reason, cases[label].log) == ("skipped", reason, None)


def test_the_skip_hook_is_not_asked_about_a_case_that_cannot_run(run):
    assert [case.status for case in run.results.cases if case.device == "cuda"] == ["skipped"]


def test_a_skip_at_a_second_try_hides_no_failure(cases):
    case = cases["skips_second_try"]
    assert (case.status, case.outcome) == ("crashed", "failed")
    assert "the card is hot" in case.attempts[0].cause.message


@pytest.mark.parametrize("label", ["skip_raises", "setup_raises", "setup_exits", "teardown_raises", "result_raises"])
def test_a_hook_that_raises_blocks_its_case(cases, label):
    case = cases[label]
    assert (case.status, case.outcome, case.cause.type) == ("blocked", "error", "HookFailed")
    assert case.cause.message.startswith(f"pytest_matrix_case_{label.partition('_')[0]} raised ")
    assert "conftest.py" in case.cause.traceback


def test_no_hook_changes_a_failure(cases):
    case = cases["wrong_and_teardown_raises"]
    assert (case.status, case.outcome, case.facts["saw"]) == ("wrong_output", "failed", "wrong_output")
    assert "no reset" in case.evidence["hook_error"]


def test_setup_and_teardown_come_in_pairs_under_the_lease_and_a_reset_hides_no_leak(vendor, cases):
    pair = [("setup", [["0", True]]), ("teardown", [["0", True]])]
    assert calls(vendor, "setup_raises") == pair
    # The engine and its reference. Since the reset freed the memory, a second try confirms the leak.
    assert calls(vendor, "leaks") == pair * 4
    assert cases["leaks"].status == "leaked"


def test_a_setup_may_make_cases_differ_so_they_share_no_engine(cases):
    assert cases["teardown_raises"].arguments == cases["result_raises"].arguments
    assert cases["result_raises"].shared_with is None


def test_attachments_are_kept_as_text_in_the_report_with_secrets_masked(run, cases):
    case = cases["amended"]
    assert {name: (run.folder / path).read_text() for name, path in case.files.items()} == {
        "driver.html": "*** and ***, at try 1",
        "driver.html (2)": "*** and ***, at try 2",
        "../../***": "text",
    }
    assert all(
        path.startswith("logs/m/") and path.endswith(".txt") and ".." not in path for path in case.files.values()
    )
    assert (case.facts["log"], case.facts["board"]) == ("said ***", {"state": ["***"], "***": 1, "api_key": "***"})
    assert [path for path in run.folder.rglob("*") if path.is_file() and SECRET in path.read_text()] == []


def test_a_merged_report_has_the_attached_files(run, cases, tmp_path):
    assert main(["report", str(run.folder), f"--out={tmp_path / 'merged'}"]) == 0
    (case,) = (case for case in harness.load_results(tmp_path / "merged").cases if case.axes["v"] == "amended")
    assert (case.facts, case.files.keys()) == (cases["amended"].facts, cases["amended"].files.keys())
    assert (tmp_path / "merged" / case.files["driver.html"]).read_text() == "*** and ***, at try 1"


@pytest.mark.slow
def test_under_xdist_a_resumed_run_repeats_only_what_a_hook_has_changed(vendor, run, cases, monkeypatch):
    shutil.copytree(run.folder, vendor.root / "resumed")
    dataclasses.replace(run, folder=vendor.root / "resumed").interrupt("skipped")
    monkeypatch.setitem(vendor.env, "VENDOR_SEED", "2")
    chosen = "cpu and (amended or wrong or skipped or result_raises)"
    resumed = vendor.run("-n1", "--matrix-resume", "-k", chosen, report="resumed")
    now = {case.axes["v"]: case for case in resumed.results.cases if case.device == "cpu"}
    assert (now["amended"].status, now["amended"].arguments["seed"]) == ("supported", 2)
    assert (resumed.folder / now["amended"].files["driver.html"]).read_text() == "*** and ***, at try 1"
    assert [(now[label].status, now[label].facts["worker"]) for label in ("amended", "skipped", "result_raises")] == [
        ("supported", "gw0"),
        ("skipped", "gw0"),
        ("blocked", "gw0"),
    ]
    assert now["wrong_and_teardown_raises"] == cases["wrong_and_teardown_raises"]
