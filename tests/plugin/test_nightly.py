"""Interruptions, retries, shortcuts and budgets, on the stand-in engine."""

import resource
import shlex
import signal
from xml.etree import ElementTree

import psutil
import pytest

from tests.running import STAND_IN_SETTINGS, alive, builds, wait_for


def test_a_failure_shows_its_cause_its_log_and_a_command_that_reruns_it(project):
    hostile = "\x1b[2J[bold]<b>"
    project.stand_in({"good": {}, "bad": {"fail": "crashed", "say": hostile}, "wrong": {"fail": "wrong_output"}})
    project.env["SOME_TOKEN"] = "not-for-the-report"
    run = project.run("--junit-xml=junit.xml")
    assert (run.code, run.statuses("v")) == (1, {"good": "supported", "bad": "crashed", "wrong": "wrong_output"})
    bad = run.by("v")["bad"]
    assert "cause: RuntimeError: the stand-in crashes [bold]<b> [generate]" in run.output
    assert "\x1b" not in run.output
    assert f"log:   out/{bad.log}" in run.output
    assert f"rerun: {bad.rerun}" in run.output
    assert f"{hostile} ***" in run.log(bad)
    assert project.pytest(*shlex.split(bad.rerun)[1:], report="again").statuses("v") == {"bad": "crashed"}
    properties = ElementTree.parse(project.root / "junit.xml").find(".//properties")
    assert {each.get("name"): each.get("value") for each in properties}.items() >= {
        ("status", "unverified"),  # Nothing proves the stand-in's `additional_config`.
        ("cudagraph_mode", "NONE"),
    }


@pytest.mark.parametrize(
    ("number", "workers"), [(signal.SIGINT, 0), (signal.SIGTERM, 0), (signal.SIGKILL, 0), (signal.SIGKILL, 1)]
)
@pytest.mark.more
def test_an_interrupted_run_leaves_no_process_and_resumes(project, tmp_path, number, workers):
    trace = tmp_path / "trace"
    noted = {"trace": str(trace)}
    project.stand_in({"first": noted, "second": noted | {"sleep": 600}, "third": noted})
    process = project.start("-m", "matrix", "-n", workers)
    wait_for(lambda: len(builds(trace)) == 2)
    started = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
    process.send_signal(number)
    run = project.finish(process)
    wait_for(lambda: not any(map(alive, started)))
    assert run.statuses("v") == {"first": "supported", "second": "not_run", "third": "not_run"}
    assert "not run" in (run.folder / "index.html").read_text()

    project.stand_in({"first": noted, "second": noted, "third": noted})
    resumed = project.run("--matrix-resume")
    assert (resumed.code, set(resumed.statuses("v").values())) == (0, {"supported"})
    assert [build["tag"] for build in builds(trace)] == ["first", "second", "second", "third"]


def test_the_worker_of_a_background_job_can_still_be_stopped_by_execnet(project):
    (project.root / "conftest.py").write_text(
        "import pathlib, signal\n"
        "def pytest_runtest_setup():\n"
        "    pathlib.Path('handler').write_text(repr(signal.getsignal(signal.SIGINT)))\n"
    )
    project.stand_in({"only": {}})
    assert project.run("-n1", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN)).code == 0
    assert (project.root / "handler").read_text() == repr(signal.default_int_handler)


def test_a_full_disk_is_a_clear_error_and_spoils_no_earlier_result(project):
    project.stand_in({"first": {}, "flood": {"say": "x" * 300_000}, "last": {}})

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    run = project.run(preexec_fn=small_disk)
    assert (run.code, "cannot write to" in run.output, "Traceback" in run.output) == (2, True, False)
    assert run.statuses("v") == {"first": "supported", "flood": "not_run", "last": "not_run"}


def test_a_pass_on_a_retry_is_flaky(project, tmp_path):
    variants = {name: {"fail": name, "once": str(tmp_path / name)} for name in ("wrong_output", "crashed")}
    project.stand_in(variants | {"always": {"fail": "wrong_output"}, "good": {}})
    run = project.run("--matrix-retries=2")
    cases = run.by("v")
    assert {
        name: (case.status, case.flaky, [each.status for each in case.attempts]) for name, case in cases.items()
    } == {
        "wrong_output": ("supported", True, ["wrong_output", "supported"]),
        "crashed": ("supported", True, ["crashed", "supported"]),
        "always": ("wrong_output", False, ["wrong_output"] * 2),
        "good": ("supported", False, []),
    }
    assert "the stand-in crashes" in run.log(cases["crashed"].attempts[0])
    assert "flaky" in run.output


@pytest.mark.more
def test_only_the_very_same_engine_is_shared_and_only_it_shares_a_cache(project, tmp_path):
    trace = tmp_path / "trace"
    variants = {"plain": {}, "variable": {"env": {"ANY": "1"}}, "setting": {"engine": {"seed": 1}}}
    variants["named_as_ci_bookkeeping"] = {"env": {"CI_FAST_PATH": "1"}}
    axes = {"device": "cpu", "v": variants, "cudagraph_mode": ["NONE", "FULL"]}
    project.matrix(**STAND_IN_SETTINGS, engine={"additional_config": {"trace": str(trace)}}, axes=axes)
    cases = project.run().results.cases
    assert [case.status for case in cases] == ["supported", "fallback"] * 4
    assert [case.shared_with for case in cases] == [name for case in cases[::2] for name in (None, case.name)]
    assert len({build["cache"] for build in builds(trace)}) == len(builds(trace)) == 4
    project.run()
    isolated = project.run("--matrix-isolate").results.cases
    assert [build["warm"] for build in builds(trace)] == [False] * 4 + [True] * 4 + [False] * 8
    assert [(case.status, case.shortcuts) for case in isolated] == [(case.status, []) for case in cases]


def test_an_import_that_opens_a_device_is_never_forked(project):
    (project.root / "site").mkdir()
    (project.root / "site/sitecustomize.py").write_text("device = open('/dev/full')")
    path = f"{STAND_IN_SETTINGS['env']['PYTHONPATH']}:{project.root / 'site'}"
    project.stand_in({"a": {}}, env={"PYTHONPATH": path})
    run = project.run()
    (case,) = run.results.cases
    assert (case.status, case.shortcuts) == ("supported", [])
    assert "importing opened /dev/full" in run.log(case)


@pytest.mark.more
def test_a_budget_runs_failures_first_and_cuts_off_a_hang_which_goes_first_next_time(project, tmp_path):
    noted = {"trace": str(tmp_path / "trace")}
    variants = {"old": noted, "failed": noted | {"fail": "wrong_output"}}
    project.stand_in(variants)
    project.run(report="night1")
    project.stand_in(variants | {"new": noted | {"sleep": 600}})
    run = project.run("--matrix-budget=8s", "--matrix-history=night1")
    assert [build["tag"] for build in builds(tmp_path / "trace")][3:] == ["failed", "failed", "new"]
    assert {label: case.left_out for label, case in run.by("v").items()} == {
        "old": "budget",
        "failed": None,
        "new": "budget",
    }
    assert run.by("v")["old"].last_verdict is not None
    assert run.results.finished is not None

    hung = run.by("v")["new"]
    assert (hung.status, hung.cause.type, hung.cause.phase) == ("not_run", "CutOff", "build")
    assert "while hanging" in hung.reason
    assert "(cut off)" in run.output
    assert "building" in run.log(hung)
    assert "in _build" in hung.cause.traceback
    project.stand_in(variants | {"new": noted})
    project.run("--matrix-budget=10m")
    assert [build["tag"] for build in builds(tmp_path / "trace")][6:] == ["new", "failed", "failed", "old"]


def test_a_sample_states_its_coverage(project):
    axes = {"device": "cpu"} | {name: {"x": {}, "y": {}} for name in "abc"}
    project.matrix(**STAND_IN_SETTINGS, stage="config", axes=axes)
    run = project.run("--matrix-sample=pairwise")
    assert sorted((case.status, case.left_out) for case in run.results.cases) == [
        *[("not_run", "sample")] * 4,
        *[("supported", None)] * 4,
    ]
    assert "4 of 8 cases have a verdict, covering 18 of 18 pairs" in run.output


def test_a_regression_against_the_baseline_fails_the_run(project):
    project.stand_in({"a": {}, "b": {}})
    project.run(report="before")
    project.stand_in({"a": {}})
    run = project.run("--matrix-baseline=before")
    assert (run.code, "v=b-device=cpu" in run.output) == (1, True)


def test_a_broken_device_or_a_missing_model_blocks_and_is_told_once(project):
    project.stand_in({"a": {}, "b": {}}, device="acme", devices={"acme": {"query": "false"}})
    project.stand_in({"c": {}}, name="other", model="./absent")
    run = project.run()
    assert (run.code, set(run.statuses("v").values()), "3 errors" in run.output) == (1, {"blocked"}, True)
    assert run.output.count("cause: DeviceBroken") == 1
    assert run.by("v")["c"].cause.type == "ModelUnavailable"
