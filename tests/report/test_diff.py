import pytest

from harness.results.diff import compare
from harness.results.merge import merge
from harness.results.reading import display_status
from tests.report.builders import case, known, marked_up, refused, run, saved

CPU = {"device": "cpu"}


def changes(old, new):
    return [(change.kind, change.regression, change.runner) for change in compare(old, new)]


@pytest.mark.parametrize(
    ("old", "new", "kind", "regression"),
    [
        *((case(), case(status), "broke", True) for status in ("wrong_output", "crashed", "leaked", "rejected")),
        *((case(), case(status), "no_longer_ran", True) for status in ("skipped", "blocked", "not_run")),
        (case(), case("crashed", outcome="passed"), "broke", True),
        (case("fallback"), case("timeout"), "broke", True),
        (case("fallback", outcome="failed"), case("timeout"), "broke", True),
        (case(), case("fallback", outcome="failed"), "broke", True),
        (refused(), case("rejected"), "broke", True),
        (refused(), case("skipped"), "no_longer_ran", True),
        (case(), case("not_run", left_out="sample"), "left_out", False),
        (case(), case("not_run", left_out="budget"), "left_out", False),
        (case(), case("fallback"), "new_fallback", False),
        (case("fallback"), case("fallback", fallbacks=["backend: A -> B"]), "new_fallback", False),
        (case(), known(), "declared", False),
        (case(), refused(), "declared", False),
        (case("crashed"), case(), "fixed", False),
        (case("fallback"), case(), "fixed", False),
        (known(), case(outcome="failed"), "other", False),
        (case("crashed"), case("timeout"), "other", False),
        (case(), case(unverified=["backend"]), "other", False),
        (case("crashed"), case("skipped"), "no_longer_ran", False),
        (case("skipped"), case("crashed"), "new_failure", False),
        (case("skipped"), case(), "new", False),
    ],
)
def test_a_change_is_named_with_both_statuses(old, new, kind, regression):
    (change,) = compare(run(old), run(new, vllm="0.35.0"))
    assert (change.kind, change.regression, change.case.name) == (kind, regression, "m::device=cuda")
    assert f"{display_status(old)} -> {display_status(new)}" in change.describe()


@pytest.mark.parametrize("same", [case(), case("fallback"), case("crashed"), known(), case("skipped")])
def test_the_same_result_is_no_change(same):
    assert compare(run(same), run(same)) == []


def test_a_missing_case_is_a_regression_unless_it_was_deselected():
    assert changes(run(case()), run(deselected=[case()])) == [("left_out", False, None)]
    assert changes(run(case()), run(deselected=[case(matrix="other")])) == [("no_longer_ran", True, None)]


def night(h100="supported", a100="supported", expected=()):
    runs = [run(case(axes=CPU), case("skipped"), runner="cpu", gpu=None)]
    for name, status in (("h100", h100), ("a100", a100)):
        if status:
            runs.append(run(case(status), deselected=[case(axes=CPU)], runner=name, gpu=name))
    return merge(runs, expected)


def test_each_runner_is_compared_with_itself():
    assert changes(night(a100="crashed"), night(h100="crashed")) == [("broke", True, "h100"), ("fixed", False, "a100")]


@pytest.mark.parametrize("expected", [(), ("h100",)])
def test_another_runners_result_does_not_stand_in_for_a_lost_one(expected):
    assert changes(night(), night(h100=None, expected=expected)) == [("no_longer_ran", True, "h100")]


def test_deselection_by_others_does_not_excuse_a_lost_runner():
    cpu = run(case(axes=CPU), deselected=[case()], runner="cpu", gpu=None)
    assert changes(merge([cpu, run(case(), runner="h100")]), merge([cpu])) == [("no_longer_ran", True, "h100")]


def test_a_runner_that_lost_its_device_regresses():
    lost = merge([run(case("skipped"), runner="h100", gpu=None), run(case(), runner="a100", gpu="a100")])
    assert ("no_longer_ran", True, "h100") in changes(night(), lost)


@pytest.mark.parametrize("runner", ["h100", None])
def test_one_run_answers_only_for_its_share_of_a_merged_baseline(runner):
    alone = run(case(), deselected=[case(axes=CPU)], runner=runner, gpu="h100")
    assert not any(change.regression for change in compare(night(a100="crashed"), alone))


def test_the_command_exits_1_only_for_a_regression(command, tmp_path):
    good, bad = saved(run(case()), tmp_path / "good"), saved(run(case("crashed"), vllm="0.35.0"), tmp_path / "bad")
    code, output = command("diff", good, f"{bad}/results.json")
    assert code == 1
    assert "m::device=cuda: supported -> crashed\n    ValueError: head size 80" in output
    assert "vllm 0.32.0 → 0.35.0" in output
    assert command("diff", bad, good)[0] == 0
    code, output = command("diff", good, tmp_path / "nowhere")
    assert (code, "cannot read results" in output) == (2, True)


def test_control_characters_do_not_reach_the_terminal(command, tmp_path):
    code, output = command("diff", saved(marked_up(0), tmp_path / "a"), saved(marked_up(), tmp_path / "b"))
    assert code == 1
    assert "**b**" in output
    assert output.replace("\n", "").isprintable()
