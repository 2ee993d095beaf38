"""Which tokens a request's cuts, penalties and bias allow."""

import math

import pytest

from harness.child.protocol.reference import Score
from harness.child.protocol.requests import Request
from harness.judging.samples import Sample
from harness.workloads.sampling.penalties import adjusted_gaps
from harness.workloads.sampling.truncation import forbidden_tokens
from tests.unit.fixed_model import LOGPROBS, position

HALVES = {1: math.log(0.5), 2: math.log(0.25), 3: math.log(0.125)}


def sample(tokens, settings, prompt=(7,)):
    return Sample("s", Request(list(prompt), len(tokens), settings), list(prompt), tokens, [])


def outside(token, margin, logprobs=LOGPROBS, **settings):
    return list(forbidden_tokens(sample([token], settings), Score("p", [position(logprobs)]), margin))


def gaps(tokens, log_total=None, prompt=(7,), **settings):
    score = Score("p", [position(dict(reversed(LOGPROBS.items())), log_total)] * len(tokens))
    return list(adjusted_gaps(sample(tokens, settings, prompt), score))


def test_without_a_cut_any_token_is_allowed():
    assert outside(4, 0, temperature=1) == []


@pytest.mark.parametrize(("token", "margin", "allowed"), [(2, 0, True), (3, 0.9, False), (3, 1, True), (4, 1, False)])
def test_top_k_counts_the_tokens_that_are_better_by_more_than_rounding(token, margin, allowed):
    assert outside(token, margin, top_k=2) == ([] if allowed else ["'a' is not among the best 2 tokens"])


@pytest.mark.parametrize(
    ("token", "temperature", "margin", "allowed"),
    [(2, 2, 0, True), (3, 2, 0.6, False), (3, 2, 0.62, True), (2, 1, 0, False), (2, 0.5, 0.6, False)],
)
def test_min_p_is_a_share_of_the_best_after_the_temperature(token, temperature, margin, allowed):
    complaints = [] if allowed else ["'a' has less than 0.5 of the best token's probability"]
    assert outside(token, margin, min_p=0.5, temperature=temperature) == complaints


def test_a_token_right_on_min_p_is_allowed():
    assert outside(1, 0, min_p=1, temperature=1) == []


@pytest.mark.parametrize(
    ("token", "top_p", "margin", "allowed"),
    [
        (1, 0.1, 0, True),
        (2, 0.5, 0, True),
        (2, 0.49, 0, False),
        # The better two have 3 to 1 against the rest, and rounding may make that 2 to 1.
        (3, 0.67, math.log(1.5), True),
        (3, 0.66, math.log(1.5), False),
    ],
)
def test_top_p_allows_the_token_that_crosses_it(token, top_p, margin, allowed):
    assert outside(token, margin, HALVES, top_p=top_p) == ([] if allowed else [f"'a' is outside top_p={top_p}"])


def test_without_an_adjustment_the_gap_is_that_of_the_logprobs():
    assert gaps([1, 3, 1], log_total=2) == [(0, 0), (2, 0), (0, 0)]


def test_a_bias_is_added_to_its_token():
    assert gaps([3, 1, 2], logit_bias={"3": 10}) == [(0, 8), (8, 8), (9, 8)]


def test_presence_counts_a_generated_token_once_and_the_prompt_not_at_all():
    assert gaps([1, 1, 2], prompt=[1], presence_penalty=1.5) == [(0, 0), (0.5, 0.5), (0, 0.5)]


def test_frequency_counts_a_generated_token_each_time():
    assert gaps([1, 1, 2], prompt=[1], frequency_penalty=1.5) == [(0, 0), (0.5, 0.5), (0, 2)]


@pytest.mark.parametrize(
    ("penalty", "log_total", "prompt", "tokens", "expected"),
    [
        # Logits of 6, 5, 4 and 3.
        (2, 6.5, [1], [2, 1], [(0, 1), (0.5, 0.5)]),
        (0.5, 6.5, [3], [3, 2], [(0, 1), (1.5, 1)]),
        # Logits of 0.5 and -0.5.
        (2, 1, [1], [2], [(0.375, 0)]),
        (2, 1, [2], [2], [(0.75, 0)]),
        (4, None, [1], [2], [(0, 0.125)]),
    ],
)
def test_repetition_scales_the_logits_of_the_prompt_and_the_output(penalty, log_total, prompt, tokens, expected):
    assert gaps(tokens, log_total, prompt, repetition_penalty=penalty) == expected


def test_the_bias_comes_before_the_penalty():
    assert gaps([1], 6.5, [4], repetition_penalty=2, logit_bias={"4": 13}) == [(1, 1)]
