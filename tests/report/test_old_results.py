"""`vllm-matrix report` on folders that last from night to night, and that several commands use."""

import subprocess
import sys
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from harness.results import archive, store
from harness.run.process import folders
from tests.report.builders import START, case, run, saved

NIGHTLY = ("report", "results", "--expect-runner=a,b", "--archive=nights", "--out=site", "--check")


def runs_on(runner, night):
    saved(run(case(), runner=runner, night=night), Path("results", runner))


def hours_ago(hours):
    """The `night` of a run that started so long ago."""
    return (datetime.now(timezone.utc) - timedelta(hours=hours) - START) / timedelta(days=1)


def archived_runners():
    return [[part.runner for part in store.load(file).parts] for file in sorted(Path("nights").iterdir())]


def test_a_runner_that_has_stopped_is_missing_on_every_night_also_after_its_night_has_left_the_archive(
    command, monkeypatch
):
    monkeypatch.setattr(archive, "KEPT_NIGHTS", 2)
    runs_on("a", 0)
    runs_on("b", 0)
    assert command(*NIGHTLY)[0] == 0
    for night, runners in ((1, [["a", "b"], ["a"]]), (2, [["a"], ["a"]]), (3, [["a"], ["a"]])):
        runs_on("a", night)
        code, output = command(*NIGHTLY)
        assert (code, "Runner b is missing" in output, archived_runners()) == (1, True, runners)
        assert "The run of 2026-03-01 02:00 UTC on b is left out" in output


@pytest.mark.parametrize(("hours", "code"), [(3, 0), (24, 1)])
def test_a_night_on_which_no_runner_ran_is_red_but_a_report_can_be_repeated(command, hours, code):
    runs_on("a", hours_ago(hours))
    runs_on("b", hours_ago(hours))
    assert command(*NIGHTLY)[0] == 0
    assert command(*NIGHTLY)[0] == code
    assert archived_runners() == [["a", "b"]]
    assert command("report", "results", "--expect-runner=a,b", "--check")[0] == code
    assert command("report", "results", "--check")[0] == 0


def test_a_late_runner_joins_its_night_and_a_part_of_a_night_does_not_replace_it(command):
    runs_on("a", 0)
    assert command(*NIGHTLY)[0] == 1
    runs_on("b", 3 / 24)
    assert command(*NIGHTLY)[0] == 0
    command("report", "results/a", "--archive=nights")
    assert archived_runners() == [["a", "b"]]


def test_a_runner_that_waited_long_in_the_queue_does_not_make_the_others_old(command):
    runs_on("a", 0)
    runs_on("b", 18 / 24)
    assert command(*NIGHTLY)[0] == 0


def test_the_late_run_of_one_night_is_not_part_of_the_next(command):
    runs_on("a", 0)
    runs_on("b", 18 / 24)
    command(*NIGHTLY)
    runs_on("a", 1)
    code, output = command(*NIGHTLY)
    assert (code, "Runner b is missing" in output, archived_runners()) == (1, True, [["a", "b"], ["a"]])


@pytest.mark.parametrize(("hours", "options"), [(18, []), (72, ["--together"])])
def test_a_repeated_report_keeps_every_run_of_a_long_night(command, hours, options):
    runs_on("a", hours_ago(hours + 1))
    runs_on("b", hours_ago(1))
    assert [command(*NIGHTLY, *options)[0] for _ in range(2)] == [0, 0]


def test_an_archive_deep_in_the_report_folder_does_not_make_that_folder_foreign(command):
    Path("site/data/nights").mkdir(parents=True)
    runs_on("a", 0)
    assert command("report", "results", "--out=site", "--archive=site/data/nights")[0] == 0


@pytest.mark.parametrize(("name", "code"), [("index.html", 2), ("baseline.json", 2), ("run-logs/mine.log", 0)])
def test_a_file_that_the_user_put_into_a_merged_report_stays(command, name, code):
    runs_on("a", 0)
    command("report", "results", "--out=site")
    Path("site/run-logs").mkdir()
    Path("site", name).write_text("mine")
    assert (command("report", "results", "--out=site")[0], Path("site", name).read_text()) == (code, "mine")


def test_commands_into_one_folder_take_turns(tmp_path):
    for runner in "abc":
        folder = Path(saved(run(case(log="logs/a.log"), runner=runner), tmp_path / runner))
        (folder / "logs").mkdir()
        (folder / "logs/a.log").write_text(runner)
    site = tmp_path / "site"
    site.mkdir()
    argv = [Path(sys.executable).with_name("vllm-matrix"), "report", "--out=site", "--archive=site/nights"]
    with folders.locked(site):
        commands = [subprocess.Popen([*argv, runner], cwd=tmp_path) for runner in "abc"]
        with pytest.raises(subprocess.TimeoutExpired):
            commands[0].wait(3)
        assert list(site.iterdir()) == []
    assert [each.wait(120) for each in commands] == [0, 0, 0]
    (part,) = store.load(site).parts
    assert [log.read_text() for log in site.rglob("*.log")] == [part.runner]
