"""`vllm-matrix report` on folders that last from night to night, and that several commands use."""

import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from harness.cli import report
from harness.results import archive, store
from harness.run.process import folders
from tests.report.builders import case, hours_ago, run, saved

NIGHTLY = ("report", "results", "--expect-runner=a,b", "--archive=nights", "--out=site", "--check")


@pytest.fixture
def promptly(monkeypatch):
    """Each report runs one hour after the newest of its runs started."""

    class Clock(datetime):
        @classmethod
        def now(cls, tz=None):
            starts = (store.load(folder).started for folder in Path("results").iterdir())
            return max(starts) + timedelta(hours=1)

    monkeypatch.setattr(report, "datetime", Clock)


def runs_on(runner, night):
    saved(run(case(), runner=runner, night=night), Path("results", runner))


def archived_runners():
    return [[part.runner for part in store.load(file).parts] for file in sorted(Path("nights").iterdir())]


@pytest.mark.usefixtures("promptly")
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


@pytest.mark.usefixtures("promptly")
def test_a_late_runner_joins_its_night_and_a_part_of_a_night_does_not_replace_it(command):
    runs_on("a", 0)
    assert command(*NIGHTLY)[0] == 1
    runs_on("b", 3 / 24)
    assert command(*NIGHTLY)[0] == 0
    command("report", "results/a", "--archive=nights")
    assert archived_runners() == [["a", "b"]]


@pytest.mark.usefixtures("promptly")
def test_a_runner_that_waited_long_in_the_queue_does_not_make_the_others_old(command):
    runs_on("a", 0)
    runs_on("b", 18 / 24)
    assert command(*NIGHTLY)[0] == 0


@pytest.mark.usefixtures("promptly")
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


@pytest.mark.parametrize("option", ["--expect-runner=a", "--check"])
@pytest.mark.parametrize(("hours", "counted"), [(24, True), (30, False)])
def test_old_results_that_the_archive_has_never_seen_are_not_tonights(command, option, hours, counted):
    """A report can wait for a whole day, while a CI service keeps the job of an offline runner in its queue."""
    runs_on("a", hours_ago(hours))
    output = command("report", "results", "--archive=nights", option)[1]
    assert (output.startswith("✓"), "is left out" in output) == (counted, not counted)
    assert archived_runners() == [["a"]] * counted


def test_runners_that_take_turns_within_twelve_hours_lose_no_run(command):
    for turn, runner in enumerate("ababab"):
        saved(run(case("crashed" if turn == 4 else "supported"), runner=runner, night=turn * 5 / 24), Path("r", runner))
        outputs = [command("report", "r", "--archive=nights")[1] for _ in range(2)]
        assert outputs[0] == outputs[1]
        assert outputs[0].startswith("✗ 1 regression, 1 failed case" if turn >= 4 else "✓")
    assert archived_runners() == [["a"], ["b"], ["a"], ["b"], ["a", "b"]]


def test_a_rerun_of_one_runner_does_not_hide_what_another_lost(command):
    for night, status in enumerate(("supported", "skipped")):
        runs_on("a", night)
        saved(run(case(status), runner="b", night=night), Path("results/b"))
        command("report", "results", "--archive=nights")
    runs_on("a", 1.1)
    assert command("report", "results", "--archive=nights")[1].startswith("✗ 1 regression (")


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
