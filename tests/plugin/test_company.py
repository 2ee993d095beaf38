"""Cells that differ only in workload use one engine, and none can fail another. On the stand-in engine."""

import shutil
from pathlib import Path

import pytest

from harness.report import marks
from harness.results.record import IN_COMPANY
from tests.plugin.neighbour_workloads import NAMES
from tests.plugin.packages import install_workloads
from tests.running import STAND_IN_SETTINGS, Project, builds

CULPRITS = {
    "refused": "rejected",
    "unbuildable": "crashed",
    "crashes": "crashed",
    "turned_away": "rejected",
    "spoils": "supported",
    "kills_the_next": "supported",
    "logs": "fallback",
}


def with_neighbours(project, **companies):
    """A matrix for each company, whose builds are traced in a file of its name."""
    site = install_workloads(project, **{name: f"neighbour_workloads:{name}" for name in NAMES})
    for file in Path(__file__).parent.glob("neighbour_*.py"):
        shutil.copy(file, site)
    for name, workloads in companies.items():
        options = {"trace": str(project.root / name), "refuses": "cpu_offload_gb"}
        settings = STAND_IN_SETTINGS | {"engine": {"additional_config": options}, "fallback_logs": "slow path"}
        project.matrix(name, **settings, axes={"device": "cpu", "workload": workloads})
    return project


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    companies = {name: ["before", name, "after"] for name in CULPRITS}
    healthy = ["before", "text", "adds", "changes", "after"]
    return with_neighbours(Project(tmp_path_factory.mktemp("company")), healthy=healthy, **companies).run(
        "--matrix-strict"
    )


def cells(run, matrix):
    return {case.axes["workload"]: case for case in run.results.cases if case.matrix == matrix}


def built(run, matrix):
    return len(builds(run.folder.parent / matrix))


def test_cells_that_differ_only_in_workload_build_one_engine(run):
    found = cells(run, "healthy")
    assert [(case.status, case.workloads, case.attempts) for case in found.values()] == [
        ("supported", [name], []) for name in ("before", "text", "adds", "changes", "after")
    ]
    assert [found[name].shared_with for name in ("text", "adds", "after")] == [found["before"].name] * 3
    # The second is for the workload whose arguments do more than add a feature.
    assert built(run, "healthy") == 2
    assert (found["changes"].shared_with, IN_COMPANY in found["changes"].shortcuts) == (None, False)


def test_a_cell_names_the_arguments_that_others_brought(run):
    found = cells(run, "healthy")
    foreign = [found[name].evidence.get("arguments_of_other_workloads") for name in ("text", "adds", "changes")]
    assert foreign == [["max_num_seqs"], None, None]


@pytest.mark.parametrize("culprit", CULPRITS)
def test_a_bad_neighbour_fails_no_other_cell_even_under_strict(run, culprit):
    for name in ("before", "after"):
        case = cells(run, culprit)[name]
        assert (case.status, case.outcome, case.flaky, case.workloads) == ("supported", "passed", False, [name])


@pytest.mark.parametrize(("culprit", "status"), CULPRITS.items())
def test_the_culprit_has_the_status_that_it_gets_alone(run, culprit, status):
    case = cells(run, culprit)[culprit]
    assert (case.status, case.outcome) == (status, "passed" if status == "supported" else "failed")
    assert status in ("supported", "fallback") or IN_COMPANY not in case.shortcuts


def test_arguments_that_are_refused_cost_no_build(run):
    found = cells(run, "refused")
    assert (found["refused"].cause.message, found["after"].shared_with) == (
        "the stand-in refuses",
        found["before"].name,
    )
    assert built(run, "refused") == 1


def test_the_others_stay_together_once_a_workload_has_crashed_the_engine(run):
    found = cells(run, "crashes")
    assert (found["crashes"].cause.step, found["crashes"].evidence["workloads_unfinished"]) == ("crashes", ["crashes"])
    assert (found["after"].shared_with, found["after"].attempts) == (found["before"].name, [])


@pytest.mark.parametrize(("culprit", "status"), [("spoils", "wrong_output"), ("kills_the_next", "crashed")])
def test_a_cell_that_fails_only_in_company_is_marked_and_keeps_that_try(run, culprit, status):
    found = cells(run, culprit)
    assert [(each.status, IN_COMPANY in each.shortcuts) for each in found["after"].attempts] == [(status, True)]
    marked = [case.name for case in run.results.cases if case.matrix == culprit and "only alone" in marks.notes(case)]
    assert marked == [found["after"].name]


def test_isolation_shares_nothing(project):
    run = with_neighbours(project, m=["spoils", "after"]).run("--matrix-isolate")
    found = [(case.status, case.shortcuts, case.shared_with, case.attempts) for case in run.results.cases]
    assert (found, built(run, "m")) == ([("supported", [], None, [])] * 2, 2)
