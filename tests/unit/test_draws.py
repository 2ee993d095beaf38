"""Where a draw lies in its distribution, and how far many of them are from uniform."""

import math
from types import SimpleNamespace

import pytest

from harness.child.protocol.reference import REFERENCE_TOP_LOGPROBS
from harness.workloads.sampling import draws
from tests.unit.fixed_model import position

SHARES = {3: 0.1, 1: 0.4, 4: 0.05, 2: 0.2}


def quantile(token, temperature=1, top_k=0, shares=SHARES):
    """A quarter of the way through the token's own share."""
    logprobs = {each: math.log(share) for each, share in shares.items()}
    return draws.quantile(token, position(logprobs), temperature, top_k, SimpleNamespace(random=lambda: 0.25))


def test_without_a_cut_each_token_has_its_probability_the_best_first():
    assert [quantile(token) for token in (1, 2, 3, 4)] == pytest.approx([0.1, 0.45, 0.625, 0.7125])


def test_the_tokens_beyond_the_best_few_count_as_one():
    shares = dict.fromkeys(range(REFERENCE_TOP_LOGPROBS), 0.03) | {98: 0.01, 99: 0.02}
    assert [quantile(token, shares=shares) for token in (98, 99)] == pytest.approx([0.7, 0.7])


def test_the_best_k_share_the_whole_at_their_temperature():
    # Squared, the best three are as 16 to 4 to 1.
    assert [quantile(token, 0.5, 3) for token in (1, 2, 3, 4)] == pytest.approx([4 / 21, 17 / 21, 20.25 / 21, 1])


def test_a_cold_draw_among_unlikely_tokens_does_not_underflow():
    assert quantile(1, 0.001, 2, {1: 0.01, 2: 0.01}) == pytest.approx(0.125)


@pytest.mark.parametrize(
    ("quantiles", "distance"),
    [([0.75, 0.25], 0.25), ([0.1, 0.2], 0.8), ([0.9, 0.8], 0.8), ([0.1, 0.3, 0.9, 0.95], 0.4), ([0.5], 0.5)],
)
def test_the_distance_is_the_largest_on_either_side(quantiles, distance):
    assert draws.distance_from_uniform(quantiles) == pytest.approx(distance)


@pytest.mark.parametrize("count", [1, 256])
def test_the_limit_has_the_stated_false_alarm_rate(count):
    assert 2 * math.exp(-2 * count * draws.distance_limit(count) ** 2) == pytest.approx(1e-6, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("tokens", "temperature", "top_k", "ratio"),
    [([1], 0.5, 2, 0.8 / (2 / 3)), ([2, 3, 2], 0.5, 2, (0.2 / (1 / 3)) ** 2), ([1, 2], 1, 0, 1)],
)
def test_the_likelihood_ratio_is_against_an_ignored_temperature(tokens, temperature, top_k, ratio):
    at = position({each: math.log(share) for each, share in SHARES.items()})
    found = draws.temperature_log_likelihood_ratio([(token, at) for token in tokens], temperature, top_k)
    assert found == pytest.approx(math.log(ratio))


def test_the_workload_expects_as_many_tokens_as_the_reference_gives():
    assert draws.REFERENCE_TOP_TOKENS == REFERENCE_TOP_LOGPROBS
