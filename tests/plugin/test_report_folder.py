"""A run into a report folder that is not empty: no old verdict counts as new, and no result or user's file is lost."""

import shutil
from datetime import timedelta
from pathlib import Path

import pytest

import harness
from harness.cli import main
from harness.plugin.recorder import Recorder
from harness.results import store
from harness.results.record import MatrixInfo
from tests.report.builders import case, run, saved
from tests.running import STAND_IN, builds


def files_in(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def copy_of_the_engine(project):
    return shutil.copytree(STAND_IN, project.root / "engine")


def test_resuming_a_finished_run_runs_every_case_again(project, tmp_path):
    project.stand_in({"a": {"trace": str(tmp_path / "trace")}})
    first = project.run("--matrix-resume", report=None).results
    second = project.run("--matrix-resume", report=None)
    assert len(builds(tmp_path / "trace")) == 2
    assert second.results.run != first.run
    assert "started a new run, because the stored run has finished" in second.output
    assert len(list((project.root / "reports").glob("2*/results.json"))) == 2


def test_a_resume_keeps_failures_and_reruns_edited_cases_but_not_after_the_engine_has_changed(project, tmp_path):
    engine, noted = copy_of_the_engine(project), {"trace": str(tmp_path / "trace")}
    variants = {"bad": noted | {"fail": "wrong_output"}, "edited": noted, "last": noted}
    project.stand_in(variants, env={"PYTHONPATH": str(engine)})
    project.run().interrupt("last")
    project.stand_in(variants | {"edited": noted | {"say": "new"}}, env={"PYTHONPATH": str(engine)})
    resumed = project.run("--matrix-resume")
    assert (resumed.code, [build["tag"] for build in builds(tmp_path / "trace")][4:]) == (1, ["edited", "last"])

    resumed.interrupt("last")
    with (engine / "vllm/__init__.py").open("a") as source:
        source.write("raise RuntimeError('the engine does not import')\n")
    broken = project.run("--matrix-resume")
    assert "supported" not in broken.statuses("v").values()
    assert "the files of vLLM or of a plugin have changed" in broken.results.notes[0]


def test_a_narrower_rerun_keeps_the_other_results_apart_and_listing_fixtures_changes_nothing(project):
    project.stand_in({"good": {}, "bad": {"fail": "crashed"}})
    first = project.run()
    bad = first.by("v")["bad"]
    log, before = first.log(bad), files_in(first.folder)
    project.run("--fixtures")
    assert files_in(first.folder) == before

    second = project.run("-k", "good", "--matrix-require")
    assert (second.code, second.statuses("v")) == (0, {"good": "supported"})
    assert "did not repeat 1 earlier result (1 failed)" in second.output
    assert "did not repeat 1 earlier result" in (second.folder / "index.html").read_text()
    (earlier,) = (second.folder / "earlier").iterdir()
    assert store.load(earlier).cases == [bad]
    assert (earlier / bad.log).read_text() == log
    assert [one.axes["v"] for one in harness.load_results(project.root).cases] == ["good"]


def named(status, name, **fields):
    return case(status, {"v": name}, **fields)


def record(folder, *cases, resuming=False, finish=True, variables=None):
    """Store a run of these cases as the plugin does, each with a log that has its status."""
    recorder = Recorder(folder.parent, folder.name, resuming, None)
    environment = run().environments[0].model_copy(update={"source_digests": {"": "1"}, "variables": variables or {}})
    blank = [named("not_run", one.axes["v"]) for one in cases]
    try:
        recorder.open(blank, {"m": MatrixInfo(path="m.yaml")}, environment, [])
        for one in cases:
            if (one.status != "not_run" or one.left_out) and one.name not in recorder.kept:
                log = f"logs/{one.axes['v']}.log"
                recorder.record(one.model_copy(update={"log": log}), {log: one.status})
    finally:
        recorder.opened &= finish  # A run that is killed unlocks its folder, and writes nothing more.
        recorder.finish()
    return recorder


def earlier_logs(folder):
    runs = {earlier: store.load(earlier) for earlier in folder.glob("earlier/*")}
    return sorted((one.axes["v"], (at / one.log).read_text()) for at, kept in runs.items() for one in kept.cases)


@pytest.mark.parametrize("status", ["skipped", "blocked", "not_run"])
def test_only_a_new_verdict_replaces_an_earlier_one(tmp_path, status):
    out = tmp_path / "out"
    record(out, named("crashed", "a"), named("supported", "b"))
    record(out, named(status, "a"), named("timeout", "b"))
    assert earlier_logs(out) == [("a", "crashed")]
    record(out, named("supported", "a"), named("supported", "b"))
    assert sorted(path.name for path in out.iterdir()) == ["index.html", "logs", "results.json"]


def test_a_case_that_a_result_hook_blocks_keeps_its_last_verdict(tmp_path):
    recorder, earlier = Recorder(tmp_path, "out", False, None), run(named("crashed", "a"))
    recorder.open([named("not_run", "a")], earlier.matrices, earlier.environments[0], [earlier])
    recorder.note_progress(named("supported", "a"), {})  # The result is stored before the hook is called.
    recorder.record(named("blocked", "a"), {})
    recorder.finish()
    assert store.load(recorder.folder).cases[0].last_verdict.status == "crashed"


def test_a_killed_rerun_loses_nothing_and_each_case_keeps_only_its_last_verdict(tmp_path):
    out = tmp_path / "out"
    record(out, named("crashed", "a"), named("supported", "b"))
    record(out, named("timeout", "a"), named("not_run", "b"), finish=False)
    assert earlier_logs(out) == [("a", "crashed"), ("b", "supported")]
    record(out, named("supported", "c"))
    assert earlier_logs(out) == [("a", "timeout"), ("b", "supported")]


@pytest.mark.parametrize(
    ("second", "hours_ago", "variables", "reason"),
    [
        (named("not_run", "b"), 11, {}, None),
        (named("not_run", "b"), 13, {}, "stopped more than 12 hours ago"),
        (named("not_run", "b"), 0, {"VLLM_SOME_SWITCH": "1"}, "VLLM_SOME_SWITCH was absent and is 1"),
        (named("not_run", "not selected"), 0, {}, "none of the selected cases was interrupted"),
        (named("not_run", "b", left_out="budget"), 0, {}, "has finished"),
        (named("blocked", "b"), 0, {}, "has finished"),
    ],
)
def test_only_a_recently_interrupted_run_is_resumed(tmp_path, second, hours_ago, variables, reason):
    out = tmp_path / "out"
    stored = record(out, named("supported", "a"), second).results
    stored.finished -= timedelta(hours=hours_ago)
    store.save(stored, out)
    results = record(out, named("crashed", "a"), named("supported", "b"), resuming=True, variables=variables).results
    assert results.cases[0].status == ("crashed" if reason else "supported")
    assert reason in results.notes[0] if reason else results.notes == []


@pytest.mark.parametrize("name", ["index.html", "results.json", "journal.jsonl"])
def test_a_run_replaces_no_file_of_the_user(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(harness.UserError, match=name):
        record(tmp_path, named("supported", "a"))
    assert files_in(tmp_path) == {tmp_path / name: b"mine"}


def test_a_run_does_not_replace_a_merged_report(tmp_path):
    main(["report", saved(run(case()), tmp_path / "run"), f"--out={tmp_path / 'site'}"])
    before = files_in(tmp_path)
    with pytest.raises(harness.UserError, match="holds a merged report"):
        record(tmp_path / "site", named("supported", "a"))
    assert files_in(tmp_path) == before


def test_shrink_replaces_neither_a_file_of_the_user_nor_its_own_earlier_report(project):
    project.stand_in({"bad": {"fail": "crashed"}})
    project.run()
    shrink, bug = ("shrink", "out", "bad", "--out=bug", "--budget=0s"), Path(project.root, "bug")
    bug.mkdir()
    (bug / "matrix.yaml").write_text("mine")
    assert (project.command(*shrink).returncode, files_in(bug)) == (2, {bug / "matrix.yaml": b"mine"})
    (bug / "matrix.yaml").unlink()
    project.command(*shrink)
    edited = (bug / "report.md").read_text() + "My own remarks."
    (bug / "report.md").write_text(edited)
    assert project.command(*shrink).returncode == 0
    assert [file.read_text() for file in bug.glob("earlier/*/report.md")] == [edited]
