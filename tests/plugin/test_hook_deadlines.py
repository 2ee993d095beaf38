"""A hook that hangs neither stops the run nor loses a verdict."""

import pytest

from tests.running import wait_for

pytestmark = pytest.mark.more

# The first word of a case's label on the axis `v` names the hook that hangs for it.
HANGING_HOOKS = """
import pathlib, time

def hang(hook, case):
    if case.axes["v"].startswith(hook):
        pathlib.Path("hanging").touch()
        while True:
            try:
                time.sleep(120)
                return
            except Exception:
                pass

def pytest_matrix_case_settings(case): hang("settings", case)
def pytest_matrix_case_skip(case): hang("skip", case)
def pytest_matrix_case_setup(case): hang("setup", case)
def pytest_matrix_case_teardown(case): hang("teardown", case)
def pytest_matrix_case_result(case): hang("result", case)
"""
CANNOT_BE_INTERRUPTED = """
import signal, time
from harness.plugin import hook_deadline

hook_deadline.STUCK_SECONDS = 1

def pytest_matrix_case_teardown():
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    time.sleep(120)
"""
CRASHES, WRONG = {"fail": "crashed"}, {"fail": "wrong_output"}
QUICK = {"hook": 0.3}


@pytest.fixture(autouse=True)
def hanging_hooks(project):
    (project.root / "conftest.py").write_text(HANGING_HOOKS)


def test_a_hook_past_its_deadline_blocks_a_healthy_case_and_leaves_a_failure(project):
    healthy = ["skip", "setup", "teardown", "result"]
    failing = {"teardown_crashes": CRASHES, "teardown_wrong": WRONG, "result_crashes": CRASHES}
    project.stand_in({label: {} for label in healthy} | failing | {"no_hook_hangs": {}}, timeouts=QUICK)
    run = project.run("--matrix-isolate")
    cases = run.by("v")
    for label in healthy:
        assert (cases[label].status, cases[label].cause.type) == ("blocked", "HookFailed")
        assert cases[label].cause.message.startswith(f"pytest_matrix_case_{label} did not return within 0.3 s")
        assert "in hang" in cases[label].cause.traceback
    for label, fault in failing.items():
        assert (cases[label].status, cases[label].outcome) == (fault["fail"], "failed")
        assert "did not return" in cases[label].evidence["hook_error"]
    assert (run.code, cases["no_hook_hangs"].status) == (1, "supported")


def test_a_settings_hook_past_its_deadline_is_a_usage_error(project):
    project.stand_in({"settings": {}}, timeouts=QUICK)
    run = project.run()
    assert (run.code, "pytest_matrix_case_settings did not return" in run.output) == (4, True)


@pytest.mark.slow
@pytest.mark.parametrize(("options", "status", "code"), [(CRASHES, "crashed", 1), ({}, "not_run", 0)])
def test_the_budget_cuts_off_a_teardown(project, options, status, code):
    project.stand_in({"teardown": options})
    run = project.run("--matrix-budget=15s", "--matrix-isolate")
    (case,) = run.results.cases
    assert (run.code, case.status) == (code, status)
    assert "teardown was cut off by the time budget" in case.evidence.get("hook_error", case.reason)


@pytest.mark.parametrize(
    ("hook", "options", "status"), [("teardown", CRASHES, "crashed"), ("result", WRONG, "wrong_output")]
)
def test_a_failure_is_on_disk_before_the_hook_runs(project, hook, options, status):
    project.stand_in({hook: options})
    process = project.start("-m", "matrix")
    wait_for((project.root / "hanging").exists)
    process.kill()
    (case,) = project.finish(process).results.cases
    assert (case.status, case.outcome) == (status, "failed")


def test_a_hook_that_cannot_be_interrupted_ends_the_run_with_the_failure_stored(project):
    (project.root / "conftest.py").write_text(CANNOT_BE_INTERRUPTED)
    project.stand_in({"crashes": CRASHES}, timeouts=QUICK)
    run = project.run()
    assert (run.code, run.statuses("v")) == (2, {"crashes": "crashed"})
    assert "teardown passed its deadline" in run.output
