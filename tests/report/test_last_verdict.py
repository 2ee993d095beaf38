"""Nights in which a case did not run hide no regression, and make none."""

from itertools import pairwise
from pathlib import Path

import pytest

from harness.results.diff import compare
from harness.results.history import History
from harness.results.merge import merge
from harness.results.record import LastVerdict
from tests.report.builders import START, case, known, refused, run, saved, speed

SAMPLED_OUT = case("not_run", left_out="sample", outcome="skipped")
OVER_BUDGET = case("not_run", left_out="budget", outcome="skipped")


def last_changes(*cases):
    """What the last night changed, where each night has one case and knows only the night before."""
    nights = [run(*filter(None, [one]), night=number) for number, one in enumerate(cases)]
    for before, night in pairwise(nights):
        History.of_runs([before]).start(night)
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
        (case(), case("skipped"), case(), []),
        (case("crashed"), case("blocked"), case("crashed"), []),
    ],
)
def test_what_else_follows_a_gap(first, gap, last, changes):
    assert last_changes(first, gap, last) == changes


def test_the_latest_verdict_counts_in_whatever_order_the_runs_come():
    runs = [run(case()), run(case("timeout"), night=1)]
    for earlier in (runs, runs[::-1]):
        tonight = run(SAMPLED_OUT, night=2)
        History.of_runs(earlier).start(tonight)
        assert tonight.cases[0].last_verdict.status == "timeout"


@pytest.mark.parametrize(("runner", "status"), [("a", "supported"), ("b", "crashed"), ("c", None)])
def test_a_runner_gets_only_its_own_verdict(runner, status):
    tonight = run(SAMPLED_OUT, night=1, runner=runner)
    History.of_runs([merge([run(case(), runner="a"), run(case("crashed"), runner="b")])]).start(tonight)
    assert getattr(tonight.cases[0].last_verdict, "status", None) == status


def test_a_released_last_verdict_without_a_status_is_not_taken_for_a_pass():
    released = LastVerdict(started=START, duration=0, red=False)
    gap = run(SAMPLED_OUT.model_copy(update={"last_verdict": released}), night=1)
    tonight = run(case("crashed"), night=2)
    assert [change.kind for change in compare(gap, tonight)] == ["new_failure"]
    History.of_runs([run(case())]).start(gap)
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


def narrowed_after(full, night=0.3):
    """A run of the first case alone, as the plugin stores it."""
    rerun = run(SAMPLED_OUT, deselected=full.cases[1:], night=night)
    History([full]).start(rerun)
    rerun.cases = full.cases[:1]
    return rerun


def test_a_run_that_was_narrowed_is_a_baseline_for_the_cases_that_it_deselected():
    rerun = narrowed_after(run(case(), case(axes={"n": "2"})))
    (change,) = compare(rerun, run(case(), case("crashed", {"n": "2"}), night=1))
    assert (change.kind, change.since) == ("broke", START)


def test_a_verdict_that_several_runs_of_a_night_know_is_one_cell():
    full = run(case(), case(axes={"n": "2"}))
    for runs in ([full, narrowed_after(full)], [narrowed_after(full), narrowed_after(full, night=0.4)]):
        names = [cell.verdict.case.name for cell in History([merge(runs)]).cells()]
        assert names.count(full.cases[1].name) == 1


def test_a_run_is_timed_against_its_speed_from_before_an_offline_night():
    nights = [merge([run(case(speed=speed()), runner="lab")]), merge([run(case(matrix="n"), runner="b", night=1)])]
    for known_nights in (nights, [History(nights).stored(nights[-1])]):
        assert History.of_runs(known_nights).speeds("lab") == {"m::device=cuda": [speed()]}


def test_two_versions_on_one_runner_each_keep_their_own_verdict():
    def night(number, *versions):
        cases = {"0.11": case("crashed"), "0.32": case()}
        return merge([run(cases[vllm], runner="lab", vllm=f"{vllm}.dev{number}", night=number) for vllm in versions])

    history = History([night(0, "0.11", "0.32"), offline := merge([run(case(matrix="n"), runner="b", night=1)])])
    assert [change for change in compare(history.stored(offline), night(2, "0.32", "0.11")) if change.new] == []


def test_runners_that_are_gone_are_forgotten_in_the_end():
    history = History(merge([run(case(), runner=f"job-{night}", night=night)]) for night in range(20))
    assert [cell.setup.runner for cell in history.cells()] == [f"job-{night}" for night in range(9, 20)]
    history.add(merge([run(case(), runner="job-19", night=400)]))
    assert [cell.setup.runner for cell in history.cells()] == ["job-19"]
