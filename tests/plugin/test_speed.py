"""The `speed` workload through pytest, on a stand-in whose steps take as long as the test says."""

import csv
import io
from datetime import timedelta

import pytest

from harness.report.spreadsheet import Spreadsheet
from tests.running import STAND_IN_SETTINGS, builds

USUAL, SLOW = 0.003, 0.03
# Wide, and only an order of magnitude is asserted, since these tests share the machine with others.
SPEED = {"batch_sizes": [2], "threshold": "200%"}


@pytest.fixture
def paced(project):
    pace = project.root / "pace"
    project.env["STAND_IN_PACE"] = str(pace)
    engine = {"additional_config": {"trace": str(project.root / "trace")}}
    axes = {"device": "cpu", "workload": ["text", "speed"]}
    project.matrix(**STAND_IN_SETTINGS, engine=engine, speed=SPEED, axes=axes)

    def run(*seconds, options=(), report="out"):
        pace.write_text(" ".join(map(str, seconds)))
        return project.run(*options, report=report)

    return run


def test_figures_come_from_the_engine_that_was_judged(project, paced):
    run = paced(USUAL)
    text, speed = run.results.cases
    assert (run.code, speed.shared_with, len(builds(project.root / "trace"))) == (0, text.name, 1)
    assert (text.speed.startup_s > 0, text.speed.decode_tokens_per_s) == (True, None)
    assert speed.speed.startup_s == text.speed.startup_s
    assert [each.batch_size for each in speed.speed.decode] == [2]
    assert speed.speed.rounds >= 5
    assert f"decode {speed.speed.decode_tokens_per_s:,.0f} tok/s" in run.output
    spreadsheet = Spreadsheet()
    spreadsheet.add(run.results)
    rows = list(csv.DictReader(io.StringIO(spreadsheet.csv())))
    assert [row["decode_tokens_per_s"] for row in rows] == ["", str(speed.speed.decode_tokens_per_s)]


@pytest.mark.more
@pytest.mark.parametrize(
    ("paces", "option", "code", "twice"),
    [([SLOW], "baseline", 1, True), ([SLOW, USUAL], "baseline", 0, False), ([SLOW], "history", 0, True)],
)
def test_a_slowdown_counts_only_if_a_second_engine_has_it_too(project, paced, paces, option, code, twice):
    paced(USUAL, report="before")
    run = paced(*paces, options=[f"--matrix-{option}=before"])
    case = run.by("workload")["speed"]
    assert (run.code, case.status, len(case.attempts), case.flaky) == (code, "supported", 1, False)
    assert ("decode of 2" in case.speed.slower_twice) == twice
    assert project.command("diff", "before", "out").returncode == twice


@pytest.mark.more
def test_no_engine_is_timed_while_another_works(project):
    variants = {
        "timed": {"workload": {"run": "speed"}, "engine": {"additional_config": {"sleep": 2}}},
        "busy": {"engine": {"additional_config": {"sleep": 8}}},
    }
    project.matrix(**STAND_IN_SETTINGS, axes={"device": "cpu", "v": variants})
    cases = project.run("-n", 2).by("v")
    assert [case.status for case in cases.values()] == ["supported"] * 2
    ends = {label: case.started + timedelta(seconds=case.duration) for label, case in cases.items()}
    assert ends["timed"] > ends["busy"]


@pytest.mark.more
def test_cells_of_one_engine_go_to_one_worker(project):
    trace = project.root / "trace"
    axes = {"device": "cpu", "seed": [1, 2], "workload": ["text", "speed"]}
    project.matrix(**STAND_IN_SETTINGS, engine={"additional_config": {"trace": str(trace)}}, axes=axes)
    assert project.run("-n", 2).code == 0
    assert len(builds(trace)) == 2
