"""Speed as ratios, between nights and within one. The figures are made up."""

import re

import pytest

from harness.report import marks
from harness.report.content.speed import SpeedComparison
from harness.report.content.timeline import PastResult, trend
from harness.results.diff import compare
from harness.results.history import History
from harness.results.reading import Setup
from harness.results.slowdowns import slowdowns
from tests.report.builders import case, run, speed, timed_case

TWICE = {"slower_twice": ["decode of 8", "peak memory"]}


def said(old, new):
    """The ratios alone. `test_fleet.py` has the figures before and after."""
    return [re.sub(r" \(.*\)", "", str(each)) for each in slowdowns(old, new)]


@pytest.mark.parametrize(
    ("tonight", "expected"),
    [
        (speed({8: 84}), []),
        (speed({8: 80}), ["decode of 8 takes 1.25 times as long"]),
        (speed({8: 80}, threshold=0.3), []),
        (speed({8: 80}, decode_noise=0.25), []),
        (speed({8: 500}), []),
        (speed({4: 10}), []),
        (speed(prefill_tokens_per_s=500), ["prefill takes 2.00 times as long"]),
        (speed(first_token_s=0.3), ["first token takes 3.00 times as long"]),
        (speed(peak_memory_bytes=1300), ["peak memory is 1.30 times as large"]),
        (speed(startup_s=900), []),
        (
            speed({8: 50}, calibration_s=0.2),
            ["decode of 8 takes 2.00 times as long, on a machine that takes 2.00 times as long"],
        ),
        (speed({8: 25}, calibration_s=0.2), ["decode of 8 takes 4.00 times as long"]),
        (speed({8: 50}, calibration_s=0.2, noise={"calibration_s": 1.5}), ["decode of 8 takes 2.00 times as long"]),
        (speed(peak_memory_bytes=1300, calibration_s=0.2), ["peak memory is 1.30 times as large"]),
        (speed(calibration_s=0.05), []),
        (speed({8: 10}, model="another"), []),
        (speed({8: 10}, hardware=["A100"]), []),
    ],
)
def test_a_figure_must_be_worse_beyond_threshold_noise_and_machine(tonight, expected):
    assert said(speed(), tonight) == expected


@pytest.mark.parametrize(
    ("tonight", "where", "expected"),
    [
        (case(speed=speed({8: 50}, **TWICE)), {}, [("slower", True)]),
        (case(speed=speed({8: 50})), {}, [("slower", False)]),
        (case(speed=speed({8: 50}, calibration_s=0.2, **TWICE)), {}, [("slow_machine", False)]),
        (case(speed=speed(prefill_tokens_per_s=1, **TWICE)), {}, [("slower", False)]),
        (case("fallback", speed=speed({8: 50}, **TWICE)), {}, [("new_fallback", True)]),
        (case(speed=speed({8: 50}, **TWICE)), {"runner": "another"}, []),
        (case(speed=speed({8: 50}, **TWICE)), {"gpu": "A100"}, []),
        (case(speed=speed({8: 50}, **TWICE)), {"vllm": "0.35.0"}, [("slower", True)]),
    ],
)
def test_only_a_confirmed_slowdown_on_the_same_runner_and_hardware_is_a_regression(tonight, where, expected):
    changes = compare(run(case(speed=speed())), run(tonight, night=1, **where))
    assert [(change.kind, change.regression) for change in changes] == expected
    assert all("times as long" in change.describe() for change in changes)


def test_figures_are_handed_on_over_a_night_that_left_the_case_out():
    gap = run(case("not_run", left_out="sample"), night=1)
    History.of_runs([run(case(speed=speed()))]).start(gap)
    assert History([gap]).speeds(None) == {gap.cases[0].name: [speed()]}
    assert History([gap]).speeds("another") == {}
    (change,) = compare(gap, run(case(speed=speed({8: 50}, **TWICE)), night=2))
    assert change.regression


def test_a_cell_that_was_slower_twice_is_not_green():
    slow = case(speed=speed(**TWICE))
    assert (marks.tone(slow), marks.caveats(slow)) == ("bad", ["slower"])


def test_each_cell_is_held_against_its_own_eager_sibling():
    cases = [
        timed_case("NONE", "NONE", {1: 20, 8: 100}),
        timed_case("NONE", "VLLM_COMPILE", {1: 10, 8: 200}),
        timed_case("FULL", "NONE", {1: 19, 8: 300}),
        timed_case("FULL", "VLLM_COMPILE", {1: 30, 8: 150}),
        timed_case("FULL", "NONE", {1: 1, 8: 8}, dtype="float32"),
    ]
    assert [(each.times_eager, each.remarks) for each in SpeedComparison(run(*cases)).timed.values()] == [
        (None, []),
        (2, ["compiling makes this slower in a batch of 1"]),
        (3, []),
        (1.5, ["graphs make this slower in a batch of 8"]),
        (None, []),
    ]


def test_a_larger_batch_that_gives_fewer_tokens_is_a_cliff():
    (timed,) = SpeedComparison(run(timed_case("FULL", "NONE", {1: 100, 4: 400, 5: 120, 8: 115}))).timed.values()
    assert timed.remarks == ["a cliff from a batch of 4 to 5: 400 tok/s to 120 tok/s"]


def test_the_fastest_setting_is_a_correct_one():
    cases = [
        timed_case("NONE", "NONE", {8: 100}),
        timed_case("NONE", "VLLM_COMPILE", {8: 195}),
        timed_case("FULL", "NONE", {8: 200}),
        timed_case("FULL", "VLLM_COMPILE", {8: 900}, status="wrong_output"),
        timed_case("PIECEWISE", "NONE", {8: 900}, status="fallback"),
        timed_case("PIECEWISE", "VLLM_COMPILE", {8: 900}).model_copy(update={"unverified": ["output"]}),
    ]
    (fastest,) = SpeedComparison(run(*cases)).fastest()
    assert fastest.best.case.id == cases[2].id
    assert fastest.claim() == "200 tok/s in a batch of 8, the most of 3; 1 more about as fast"


def test_a_trend_has_only_nights_that_compare():
    nights = [speed({8: 90}), speed({4: 50}), speed(hardware=["A100"]), speed()]
    cases = [None, case("wrong_output", speed=speed()), *(case(speed=each) for each in nights)]
    past = [one and PastResult.of(one, Setup(None, (), ())) for one in cases]
    assert trend(past, speed()) == [None, None, 90, None, None, 100]
