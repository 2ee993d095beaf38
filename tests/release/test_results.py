"""The second promise: the release's results open whole, diff, and serve as a baseline.

It wrote `23acbb1/results` on the stand-in engine, and the machine's name and paths were then replaced. `killed` was
put together from those runs by the release's own writer. The example is a run on real vLLM.
"""

import json
import shutil

import pytest

from tests.release.surface import RELEASE, command
from tests.running import TESTS

RESULTS = RELEASE / "results"
FILES = [*sorted(RESULTS.glob("*.json")), *RESULTS.glob("nights/*"), TESTS / "report/samples/format-1.json"]


def lost(stored, opened, place=""):
    """The places at which `opened` lacks or changes what was stored. It may have more."""
    if isinstance(stored, dict) and isinstance(opened, dict):
        return [each for key in stored for each in lost(stored[key], opened.get(key, ...), f"{place}.{key}")]
    if isinstance(stored, list) and isinstance(opened, list) and len(stored) == len(opened):
        pairs = enumerate(zip(stored, opened, strict=True))
        return [each for number, pair in pairs for each in lost(*pair, f"{place}.{number}")]
    return [] if stored == opened else [place]


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem.partition("-")[0])
def test_results_open_whole(file, tmp_path):
    assert command("report", file, f"--baseline={file}", f"--out={tmp_path}")[0] == 0
    stored, merged = (json.loads(path.read_text()) for path in (file, tmp_path / "results.json"))
    assert lost(stored["environments"], merged["environments"]) == []
    assert lost(stored["matrices"], merged["matrices"]) == []
    # The logs were not saved, so the report links to none.
    assert [place for place in lost(stored["cases"], merged["cases"]) if not place.endswith(".log")] == []
    assert command("diff", file, tmp_path) == (0, "0 regressions among 0 changes.\n")


def test_a_killed_run_opens_with_its_journal(tmp_path):
    assert command("report", RESULTS / "killed", f"--out={tmp_path}", "--check")[0] == 1
    cases = json.loads((tmp_path / "results.json").read_text())["cases"]
    assert [case["status"] for case in cases] == ["supported", "not_run"]


def test_a_diff_of_released_results_keeps_its_exit_codes():
    assert command("diff", RESULTS / "run.json", RESULTS / "over_budget.json")[0] == 0
    code, output = command("diff", RESULTS / "merged.json", RESULTS / "killed")
    assert (code, "m::v=fragile-device=cpu on lab: supported -> not_run" in output) == (1, True)


def test_released_results_are_tonights_baseline_and_archive(project):
    project.stand_in({"steady": {}, "fragile": {"fail": "wrong_output"}})
    run = project.run("--matrix-runner=lab", f"--matrix-baseline={RESULTS / 'run.json'}")
    changes = run.output.partition("Changes since the baseline")[2]
    assert "m::v=fragile-device=cpu on lab: supported -> wrong_output" in changes
    assert "v=steady" not in changes

    nights = shutil.copytree(RESULTS / "nights", project.root / "nights")
    # The archive takes no night for an earlier one that this machine's clock puts in the future.
    (night,) = nights.iterdir()
    night.write_text(json.dumps(json.loads(night.read_text()) | {"started": "2020-01-01T00:00:00Z"}))
    site = project.root / "site"
    code, output = command("report", run.folder, "--expect-runner=lab", f"--archive={nights}", "-o", site, "--check")
    assert (code, "1 regression, 1 failed case" in output) == (1, True)
    assert command("diff", site / "baseline.json", site)[0] == 1
