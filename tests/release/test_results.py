"""Results that a release stored open whole, can be compared, and serve as a baseline and as an archive.

Each release wrote its folder here on the stand-in engine. The machine's name and paths were then replaced, and pages
and scripts were cut short or left out. Never regenerate a folder: a later release gets its own.
"""

import json
import shutil
from datetime import timedelta
from pathlib import Path

import pytest

import harness
from harness.results import archive
from harness.results.reading import has_verdict
from tests.commands import command
from tests.report.builders import case, run, saved
from tests.running import TESTS

FIRST, SECOND = (Path(__file__).with_name(commit) for commit in ("23acbb1", "0f0fbf0"))
FILES = [
    *(file for release in (FIRST, SECOND) for pattern in ("*.json", "nights/*") for file in release.glob(pattern)),
    SECOND / "run/results.json",
    TESTS / "report/samples/format-1.json",  # From a run on real vLLM.
]


def lost(stored, opened, place=""):
    """The places at which `opened` lacks or changes what was stored. It may have more."""
    if isinstance(stored, dict) and isinstance(opened, dict):
        return [each for key in stored for each in lost(stored[key], opened.get(key, ...), f"{place}.{key}")]
    if isinstance(stored, list) and isinstance(opened, list) and len(stored) == len(opened):
        pairs = enumerate(zip(stored, opened, strict=True))
        return [each for number, pair in pairs for each in lost(*pair, f"{place}.{number}")]
    return [] if stored == opened else [place]


@pytest.mark.parametrize("file", sorted(FILES), ids=lambda file: str(file.relative_to(TESTS)))
def test_results_open_whole(file, tmp_path):
    stored = json.loads(file.read_text())
    assert lost(stored, harness.load_results(file).model_dump(mode="json")) == []
    assert command("report", file, f"--baseline={file}", f"--out={tmp_path}")[0] == 0
    merged = json.loads((tmp_path / "results.json").read_text())
    # A merged report gives logs and scripts new paths.
    changed = lost(stored["cases"], merged["cases"])
    assert [place for place in changed if not place.endswith((".log", ".reproducer"))] == []
    code, output = command("diff", file, tmp_path)
    assert (code, output.splitlines()[-1]) == (0, "0 regressions among 0 changes.")


def test_a_case_that_worked_before_workloads_were_recorded_ran_text_offline():
    judged = [case for case in harness.load_results(FIRST / "run.json").cases if case.judgement]
    worked = [case for case in judged if case.status == "supported"]
    assert {(*case.workloads, case.evidence["entrypoint"]) for case in worked} == {("text", "offline")}


def test_a_killed_run_opens_with_its_journal(tmp_path):
    assert command("report", FIRST / "killed", f"--out={tmp_path}", "--check")[0] == 1
    cases = json.loads((tmp_path / "results.json").read_text())["cases"]
    assert [case["status"] for case in cases] == ["supported", "not_run"]


def test_a_diff_of_released_results_keeps_its_exit_codes():
    assert command("diff", FIRST / "run.json", FIRST / "over_budget.json")[0] == 0
    code, output = command("diff", FIRST / "merged.json", FIRST / "killed")
    assert (code, "m::v=fragile-device=cpu on lab: unverified -> not_run" in output) == (1, True)


def test_released_results_are_tonights_baseline_archive_and_report_folder(project):
    shutil.copytree(SECOND / "run", project.root / "out")
    project.stand_in({"steady": {}, "fragile": {"fail": "wrong_output"}})
    run = project.run("--matrix-runner=lab", f"--matrix-baseline={FIRST / 'run.json'}")
    changes = run.output.partition("Changes since the baseline")[2]
    assert "m::v=fragile-device=cpu on lab: unverified -> wrong_output" in changes
    assert "v=steady" not in changes
    # That folder's cases have another axis, so this run has repeated none of them.
    assert harness.load_results(run.folder / "earlier").cases == harness.load_results(SECOND / "run").cases
    assert len(list(run.folder.glob("earlier/*/logs/m/*.log"))) == 3

    nights = project.root / "nights"
    nights.mkdir()
    for release, started in ((SECOND, "20200101"), (FIRST, "20200102")):
        # The nights get dates that are in the past by any machine's clock.
        (night,) = (release / "nights").iterdir()
        moved = json.loads(night.read_text()) | {"started": f"2020-01-{started[-2:]}T00:00:00Z"}
        (nights / f"night-{started}T000000-{moved['run']}.json").write_text(json.dumps(moved))
    site = project.root / "site"
    code, output = command("report", run.folder, "--expect-runner=lab", f"--archive={nights}", "-o", site, "--check")
    assert (code, "1 regression, 1 failed case" in output, "the last of 3 nights" in output) == (1, True, True)
    assert command("diff", site / "baseline.json", site)[0] == 1


@pytest.mark.parametrize("release", [FIRST, SECOND], ids=lambda release: release.name)
def test_a_released_archive_keeps_its_verdicts_after_its_night_has_been_dropped(release, tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "KEPT_NIGHTS", 1)
    nights = shutil.copytree(release / "nights", tmp_path / "nights")
    (released,) = archive.load_history(nights)
    later = run(case(), runner="another", started=released.started + timedelta(days=1))
    assert command("report", saved(later, tmp_path / "later"), f"--archive={nights}", "-o", tmp_path / "site")[0] == 0
    (night,) = archive.load_history(nights)
    carried = {one.name: (one.status, one.cause) for group in night.earlier_verdicts for one in group.cases}
    assert carried == {one.name: (one.status, one.cause) for one in released.cases if has_verdict(one)}
