"""A case that is ended from outside keeps what it had, and its run leaves no folder."""

import shutil
import signal
import tempfile
from pathlib import Path

import psutil
import pytest

from harness.run.process import scratch
from tests.running import wait_for

slow = pytest.mark.slow
HANGS = {"at": {"build": ["litter", "hang"]}, "say": "halfway"}


@pytest.fixture
def temporary(project):
    """Not below the project, whose path leaves no room for an engine's sockets."""
    with tempfile.TemporaryDirectory() as folder:
        project.env["TMPDIR"] = folder
        yield Path(folder)


@pytest.mark.parametrize(
    ("number", "workers"),
    [(signal.SIGKILL, 0), pytest.param(signal.SIGTERM, 0, marks=slow), pytest.param(signal.SIGKILL, 1, marks=slow)],
)
def test_a_case_that_is_cut_off_keeps_its_log_its_start_and_its_phase(project, temporary, number, workers):
    project.env["SOME_TOKEN"] = "not-for-the-report"
    project.stand_in({"hangs": HANGS})
    process = project.start("-m", "matrix", "-n", workers, "--max-worker-restart=0")
    next(line for line in process.stdout if "running: build" in line)
    wait_for(lambda: any("halfway" in log.read_text() for log in project.root.glob("out/logs/*/*.log")))
    wait_for(lambda: "build phase" in (project.root / "out/journal.jsonl").read_text())
    (psutil.Process(process.pid).children()[0] if workers else process).send_signal(number)
    run = project.finish(process)
    (case,) = run.results.cases
    assert (case.status, case.left_out, case.cause.type, case.cause.phase) == ("not_run", None, "CutOff", "build")
    assert run.log(case).endswith("building halfway ***\n")
    assert case.started >= run.results.started
    assert run.code != 0
    wait_for(lambda: all(path.name.startswith("pytest-") for path in temporary.iterdir()), seconds=30)


def test_the_next_run_clears_a_folder_that_nobody_was_left_to_remove(temporary, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    in_use = scratch.Scratch()
    left, just_made = (temporary / f"{scratch.PREFIX}{name}" for name in ("left", "new"))
    shutil.copytree(in_use.path, left)
    just_made.mkdir()
    scratch.Scratch().close()
    assert set(temporary.iterdir()) == {in_use.path, just_made}
    in_use.close()


@pytest.mark.parametrize("method", ["signal", pytest.param("thread", marks=slow)])
def test_a_case_that_pytest_timeout_ends_is_a_timeout_and_the_run_goes_on(project, method):
    project.stand_in({"hangs": HANGS, "refused": {"fail": "rejected"}})
    run = project.run("--timeout=4", f"--timeout-method={method}")
    assert run.statuses("v") == {"hangs": "timeout", "refused": "rejected"}
    hung = run.by("v")["hangs"]
    assert (hung.outcome, hung.left_out, hung.cause.type, hung.cause.phase) == ("failed", None, "Timeout", "build")
    assert "its limit of 4 s" in hung.reason
    assert ("in hang" in hung.cause.traceback, "halfway" in run.log(hung)) == (True, True)


def test_forked_is_refused_before_anything_runs(project):
    (project.root / "conftest.py").write_text(
        "def pytest_addoption(parser):\n    parser.addoption('--forked', action='store_true')\n"
    )
    project.stand_in({"a": {}})
    run = project.run("-p", "no:pytest_forked", "--forked")
    assert (run.code, "--forked cannot be used" in run.output, run.folder.exists()) == (4, True, False)
