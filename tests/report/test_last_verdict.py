"""Nights in which a case did not run hide no regression, and make none."""

from itertools import pairwise
from pathlib import Path

import pytest

from harness.results import history
from harness.results.diff import compare
from harness.results.merge import merge
from harness.results.record import LastVerdict
from tests.report.builders import START, case, known, refused, run, saved

SAMPLED_OUT = case("not_run", left_out="sample", outcome="skipped")
OVER_BUDGET = case("not_run", left_out="budget", outcome="skipped")


def last_changes(*cases):
    """What the last night changed, where each night has one case and knows only the night before."""
    nights = [run(*filter(None, [one]), night=number) for number, one in enumerate(cases)]
    for before, night in pairwise(nights):
        history.carry_forward([before], night)
    return [(change.kind, change.regression) for change in compare(*nights[-2:])]


@pytest.mark.parametrize("gap", [SAMPLED_OUT, OVER_BUDGET, case("not_run"), case("blocked"), case("skipped")])
@pytest.mark.parametrize("first", [case(), case("fallback"), refused()])
def test_breaking_after_any_nights_without_a_verdict_is_a_regression(first, gap):
    assert last_changes(first, gap, gap, case("crashed")) == [("broke", True)]


@pytest.mark.parametrize(
    ("first", "gap", "last", "changes"),
    [
        (case(), SAMPLED_OUT, case("skipped"), [("no_longer_ran", True)]),
        (case(), SAMPLED_OUT, None, [("no_longer_ran", True)]),
        (case(), SAMPLED_OUT, known(), [("declared", False)]),
        (case(), SAMPLED_OUT, case("fallback"), [("new_fallback", False)]),
        (case(), SAMPLED_OUT, OVER_BUDGET, []),
        (case("fallback"), SAMPLED_OUT, case("fallback"), []),
        (case(unverified=["backend"]), SAMPLED_OUT, case(unverified=["backend"]), []),
        (case("crashed"), SAMPLED_OUT, case("crashed"), []),
        (case("crashed"), SAMPLED_OUT, case(), [("fixed", False)]),
        (known(), SAMPLED_OUT, case("timeout"), [("other", False)]),
        (case(), case("skipped"), case("skipped"), []),
        (case(), case("skipped"), case(), [("new", False)]),
    ],
)
def test_what_else_follows_a_gap(first, gap, last, changes):
    assert last_changes(first, gap, last) == changes


def test_the_latest_verdict_counts_in_whatever_order_the_runs_come():
    runs = [run(case()), run(case("timeout"), night=1)]
    for earlier in (runs, runs[::-1]):
        tonight = run(SAMPLED_OUT, night=2)
        history.carry_forward(earlier, tonight)
        assert tonight.cases[0].last_verdict.status == "timeout"


@pytest.mark.parametrize(("runner", "status"), [("a", "supported"), ("b", "crashed"), ("c", None)])
def test_a_runner_gets_only_its_own_verdict(runner, status):
    tonight = run(SAMPLED_OUT, night=1, runner=runner)
    history.carry_forward([merge([run(case(), runner="a"), run(case("crashed"), runner="b")])], tonight)
    assert getattr(tonight.cases[0].last_verdict, "status", None) == status


def test_a_released_last_verdict_without_a_status_is_not_taken_for_a_pass():
    released = LastVerdict(started=START, duration=0, red=False)
    gap = run(SAMPLED_OUT.model_copy(update={"last_verdict": released}), night=1)
    tonight = run(case("crashed"), night=2)
    assert [change.kind for change in compare(gap, tonight)] == ["new_failure"]
    history.carry_forward([run(case())], gap)
    assert [change.kind for change in compare(gap, tonight)] == ["broke"]


@pytest.mark.parametrize("archived", [False, True])
def test_the_report_bridges_nights_of_a_runner_that_keeps_nothing(command, tmp_path, archived):
    for night, one in enumerate([case(), SAMPLED_OUT, case("crashed")]):
        folder = saved(run(one, night=night), tmp_path / "runs" / str(night))
        output = command("report", *([folder, "--archive=nights"] if archived else ["runs"]), "--out=site")[1]
    assert "1 regression, 1 failed case" in output
    assert "Against its last verdict, of 2026-03-01" in Path("site/index.html").read_text()
    assert "| supported | crashed |" in Path("site/summary.md").read_text()
    code, output = command("diff", "site/baseline.json", "site")
    assert (code, "supported -> crashed (last verdict on 2026-03-01)" in output) == (1, True)


def test_a_run_hands_the_verdict_on_and_regresses_against_it(project):
    project.stand_in({"a": {"fail": "wrong_output"}})
    saved(run(case(axes={"v": "a", "device": "cpu"})), project.root / "passed")
    gap = project.run("--matrix-history=passed", "--matrix-budget=0s", report="gap")
    assert (gap.code, gap.statuses("v")) == (0, {"a": "not_run"})
    tonight = project.run("--matrix-baseline=gap")
    assert "m::v=a-device=cpu: supported -> wrong_output" in tonight.output
    assert "1 regression" in (tonight.folder / "index.html").read_text()
