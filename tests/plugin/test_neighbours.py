"""Cells that would build the very same engine share one, and each is judged on its own. On the stand-in engine."""

import shutil
from pathlib import Path

import pytest

from harness.report import marks
from tests.plugin.neighbour_workloads import NAMES
from tests.plugin.packages import install_workloads
from tests.running import STAND_IN_SETTINGS, Project, builds

OWN_FAILURES = {"refused": "rejected", "unbuildable": "crashed", "crashes": "crashed", "turned_away": "rejected"}


def with_neighbours(project, **matrices):
    """Write a matrix for each list of workloads. Its builds are traced in a file that has the matrix's name."""
    site = install_workloads(project, **{name: f"neighbour_workloads:{name}" for name in NAMES})
    for file in Path(__file__).parent.glob("neighbour_*.py"):
        shutil.copy(file, site)
    for name, workloads in matrices.items():
        options = {"trace": str(project.root / name), "refuses": "cpu_offload_gb"}
        settings = STAND_IN_SETTINGS | {"engine": {"additional_config": options}, "fallback_logs": "slow path"}
        project.matrix(name, **settings, axes={"device": "cpu", "workload": workloads})
    return project


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    matrices = {name: ["before", name, "after"] for name in OWN_FAILURES}
    matrices["healthy"] = ["before", "text", "adds", "after"]
    matrices["once"] = ["before", "wrong_once", "crashes_once"]
    return with_neighbours(Project(tmp_path_factory.mktemp("neighbours")), **matrices).run()


def cells(run, matrix):
    return {case.axes["workload"]: case for case in run.results.cases if case.matrix == matrix}


def built(run, matrix):
    return len(builds(run.folder.parent / matrix))


def test_cells_that_bring_no_arguments_build_one_engine(run):
    found = cells(run, "healthy")
    assert [(case.status, case.workloads, case.attempts) for case in found.values()] == [
        ("supported", [name], []) for name in ("before", "text", "adds", "after")
    ]
    assert [found[name].shared_with for name in ("text", "adds", "after")] == [
        found["before"].name,
        None,
        found["before"].name,
    ]
    assert built(run, "healthy") == 2


def test_text_meets_the_first_call_of_an_engine_that_another_cell_builds(run):
    found = cells(run, "healthy")
    assert [name for name, case in found.items() if "other workloads" in case.shortcuts] == ["before", "after"]


def test_no_cell_gets_the_arguments_of_another(run):
    found = cells(run, "healthy")
    assert [name for name, case in found.items() if case.arguments.get("max_num_seqs") == 4] == ["adds"]


@pytest.mark.parametrize(("culprit", "status"), OWN_FAILURES.items())
def test_a_failure_is_charged_to_its_own_cell_alone(run, culprit, status):
    found = cells(run, culprit)
    assert (found[culprit].status, found[culprit].outcome) == (status, "failed")
    for name in ("before", "after"):
        case = found[name]
        assert (case.status, case.outcome, case.flaky, case.workloads) == ("supported", "passed", False, [name])
    assert found["after"].shared_with == found["before"].name


def test_a_crash_keeps_its_step_and_the_cell_before_it_runs_again_to_a_clean_end(run):
    found = cells(run, "crashes")
    assert (found["crashes"].cause.step, found["crashes"].evidence["workloads_unfinished"]) == ("crashes", ["crashes"])
    assert [(each.status, each.cause.type) for each in found["before"].attempts] == [("blocked", "NeighbourFailed")]


def test_failures_that_come_once_on_a_shared_engine_stand(run):
    """The wrong output is followed by a neighbour's crash, which must not excuse it."""
    found = cells(run, "once")
    assert [case.status for case in found.values()] == ["supported", "wrong_output", "crashed"]
    assert "the stand-in crashes" in run.log(found["crashes_once"])
    for name in ("wrong_once", "crashes_once"):
        assert (found[name].outcome, found[name].attempts[0].status) == ("failed", "supported")


@pytest.mark.parametrize(
    ("culprit", "own_status", "victim", "status"),
    [
        ("spoils", "supported", "after", "wrong_output"),
        pytest.param("kills_the_next", "supported", "after", "crashed", marks=pytest.mark.slow),
        pytest.param("spoils_the_shutdown", "crashed", "before", "crashed", marks=pytest.mark.slow),
        pytest.param("logs", "fallback", "before", "fallback", marks=pytest.mark.slow),
    ],
)
def test_other_workloads_are_blamed_if_the_failure_follows_them(project, culprit, own_status, victim, status):
    run = with_neighbours(project, first=["before", culprit, "after"], later=["before", "after"]).run()
    found = cells(run, "first")
    assert [case.status for case in found.values()] == ["supported", own_status, "supported"]
    case = found[victim]
    assert [each.status for each in case.attempts] == [status, status, "supported"]
    assert (case.evidence["blamed_shortcut"], case.flaky) == ("other workloads", False)
    assert ("only alone" in marks.caveats(case)) == (status != "fallback")
    assert [(case.shared_with, "fork" in case.shortcuts) for case in cells(run, "later").values()] == [(None, True)] * 2


def test_isolation_shares_nothing(project):
    run = with_neighbours(project, m=["spoils", "after"]).run("--matrix-isolate")
    found = [(case.status, case.shortcuts, case.shared_with, case.attempts) for case in run.results.cases]
    assert (found, built(run, "m")) == ([("supported", [], None, [])] * 2, 2)
