"""On the toy stand-in: a `top_k`, `top_p` or `min_p` that removes too much does not pass, and a right one does."""

from collections import Counter

import pytest

from harness.workloads.sampling import Sampling, requests
from harness.workloads.sampling.truncation import kept_count
from tests.unit.test_toy_workloads import changing
from tests.unit.toy_engine import Model, ToyDriver, ToyEngine, judged, no_fault, toy_trial

FLAT, USUAL, PEAKED = 1, 2, 5
"""The spread of the toy model's logits."""
NOISE = {"float32": 0, "bfloat16": 0.2}
TOO_STRICT = {
    "top_k": changing("top_k", lambda old: old // 2, lambda sampling: sampling["top_k"] == 4),
    "top_p": changing("top_p", lambda old: old / 2),
    "min_p": changing("min_p", lambda old: old * 5, lambda sampling: sampling["min_p"] == 0.05),
}


def rates(seeds, spread, dtype, fault=no_fault, logprobs=2):
    """How many seeds give wrong output, leave a limit unverified, and pass. Only the wide limits' batch is sent."""
    model, verdicts = Model(spread, NOISE[dtype]), Counter()
    trial = toy_trial(model, logprobs, dtype=dtype)
    for seed in seeds:
        engine = ToyEngine(ToyDriver(model, seed, fault), logprobs)
        engine.generate(requests.TRUNCATION, requests._widely_truncated(engine.prompts(seed)))
        findings = Sampling().judge(engine.transcript, trial)
        is_unverified = findings.steps_not_run.keys() & requests.WIDE_LIMITS
        verdicts["wrong" if findings.wrong else "unverified" if is_unverified else "passed"] += 1
    return verdicts


@pytest.mark.parametrize("name", TOO_STRICT)
def test_a_limit_that_removes_too_much_is_wrong_output(name):
    wrong = judged(Sampling(), TOO_STRICT[name]).wrong
    assert wrong.step == requests.TRUNCATION
    assert f"{name}={requests.WIDE_LIMITS[name]} removes too many tokens" in wrong.message


@pytest.mark.parametrize("name", TOO_STRICT)
def test_rounding_does_not_hide_it_and_on_a_peaked_model_it_is_at_least_unverified(name):
    assert rates([0], FLAT, "bfloat16", TOO_STRICT[name]) == {"wrong": 1}
    assert rates([0], USUAL, "bfloat16", TOO_STRICT[name], logprobs=None) == {"wrong": 1}
    assert rates([0, 1], PEAKED, "bfloat16", TOO_STRICT[name])["passed"] == 0


def test_a_top_k_that_is_off_by_one_is_wrong_output():
    assert rates([0], USUAL, "float32", changing("top_k", lambda old: old - 1)) == {"wrong": 1}


def test_a_model_that_has_only_one_likely_token_leaves_the_limits_unverified():
    assert rates([0], 100, "float32") == {"unverified": 1}


@pytest.mark.parametrize(
    ("name", "value", "counts"), [("top_k", 4, [4, 2]), ("top_p", 0.75, [3, 1]), ("min_p", 0.25, [4, 2])]
)
def test_a_limit_of_half_the_depth_keeps_fewer_tokens(name, value, counts):
    assert [kept_count(name, value, depth, [0.4, 0.25, 0.15, 0.11, 0.09]) for depth in (1, 0.5)] == counts


@pytest.mark.parametrize("dtype", NOISE)
@pytest.mark.parametrize("spread", [FLAT, USUAL, PEAKED])
@pytest.mark.parametrize("count", [2, pytest.param(200, marks=pytest.mark.slow)])
def test_right_limits_raise_no_alarm_and_are_seldom_unverified(count, spread, dtype):
    verdicts = rates(range(count), spread, dtype)
    print(f"of {count} seeds: {dict(verdicts)}")
    assert verdicts["wrong"] == 0
    assert verdicts["unverified"] <= count / 20
