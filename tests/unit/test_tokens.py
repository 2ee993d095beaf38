"""Each generated token against the reference's scores."""

import dataclasses

import pytest

from harness.child.protocol.reference import Position, Score
from harness.child.protocol.requests import Request
from harness.judging import scoring, tokens
from harness.judging.samples import Sample, samples_of
from harness.judging.tolerances import Tolerance
from harness.results.record import Judgement, Token, WrongRequest
from tests.unit.builders import batch, model_info, score, transcript

LIMITS = {"max_gap": 1, "max_request_gap": 1.5, "max_logprob_error": 2, "mean_logprob_error": 0.5}


def weigh(found, scores, tolerance=None):
    """The judgement as the results have it, and the first complaint."""
    measurements = tokens.measure(found, scores, tolerance or Tolerance(LIMITS))
    complaints = [f"{each.step}: {each.message()}" for each in measurements if each.ratio_to_limit > 1]
    return Judgement(**scoring._judgement(found, measurements, "r", [])), next(iter(complaints), None)


@pytest.mark.parametrize(
    ("scored", "words"),
    [
        (score(0.2, 0.1, 0.1), None),
        (score(gap=1.1), "a token is 1.1 nats below the reference's best, and the limit is 1"),
        (score(gap=0.8), "a request's tokens are 1.6 nats below the reference's best in all, and the limit is 1.5"),
        (score(other_error=2.1), "a token's logprobs are 2.1 nats from the reference's, and the limit is 2"),
        (score(0, 0.6, 0.6), "the logprobs are 0.6 nats from the reference's on average, and the limit is 0.5"),
    ],
)
def test_each_bound_fires_by_itself(scored, words):
    judgement, cause = weigh(samples_of(transcript(batch()), model_info()), [scored])
    assert (cause, judgement.wrong_steps) == ((f"s: {words}", ["s"]) if words else (None, []))


def request(step="s", gaps=(0,), errors=None, prompt_end="p"):
    """A sample with its score. Each token has its gap, and its own logprob is off by its error."""
    rows = [{1: -4 + error} for error in errors or ()]
    positions = [Position(-4 + gap, [(1, -4)], "a", "b") for gap in gaps]
    return Sample(step, Request([7, 7, 7], len(gaps)), [7, 7, 7], [1] * len(gaps), rows), Score(prompt_end, positions)


def weighed(*requests):
    return weigh(*zip(*requests, strict=True))


def test_a_value_at_its_limit_is_right():
    judgement, cause = weighed(request(gaps=[1, 0.5, 0, 0], errors=[2, 0, 0, 0]), request("other"))
    assert cause is None
    assert judgement == Judgement(reference="r", requests=2, tokens=5, measured=LIMITS, tolerances=LIMITS)


def test_without_logprobs_only_the_gaps_are_measured():
    judgement, _ = weighed(request(gaps=[0.123456, 0.5]))
    assert judgement.measured == {"max_gap": 0.5, "max_request_gap": 0.6235}
    assert judgement.tolerances == {"max_gap": 1, "max_request_gap": 1.5}


def test_a_token_that_the_reference_did_not_score_is_left_out():
    sample, scored = request(errors=[0.25])
    sample.logprobs[0][5] = -99
    assert weighed((sample, scored), request())[0].measured["max_logprob_error"] == 0.25


def test_healthy_steps_do_not_dilute_a_wrong_one():
    healthy = request("healthy", gaps=[0] * 20, errors=[0] * 20)
    judgement, cause = weighed(healthy, request("first", errors=[-0.75]), request("second", gaps=[9]))
    assert judgement.wrong_steps == ["first", "second"]
    assert (cause.partition(":")[0], judgement.wrong.step) == ("first", "first")


def test_the_request_that_is_furthest_over_a_limit_is_shown_token_by_token():
    less = request(errors=[3], prompt_end="half over")
    more = request(gaps=[1, 2, 0], errors=[2, 0, 2.5], prompt_end="twice over")
    each = [
        Token(text="a", best="b", gap=gap, logprob_error=error, wrong=wrong)
        for gap, error, wrong in [(1, 2, False), (2, 0, True), (0, 2.5, True)]
    ]
    shown = WrongRequest(step="s", prompt_tokens=3, prompt_end="twice over", tokens=each)
    assert weighed(less, more)[0].wrong == shown


def test_a_sampled_token_need_not_be_the_best_but_its_logprob_must_be_right():
    sample, score = request(gaps=[9], errors=[0])
    drawn = dataclasses.replace(sample, request=Request([7], 1, {"temperature": 1}))
    assert [bool(weighed((each, score))[1]) for each in (sample, drawn)] == [True, False]
    assert weighed((drawn, score))[0].measured["max_gap"] == 0
    assert weighed((dataclasses.replace(drawn, logprobs=[{1: 9}]), score))[1]


@pytest.mark.parametrize(("far", "error"), [(2, 0), (3, 9)])
def test_it_takes_half_of_a_tokens_logprobs_to_trip_their_bound(far, error):
    sample, _ = request(errors=[0])
    sample.logprobs[0] = {token: -4 - 9 * (token > 6 - far) for token in range(1, 7)}
    scored = Score("p", [Position(-4, [(token, -4) for token in range(1, 7)], "a", "b")])
    judgement, _ = weighed((sample, scored))
    assert judgement.measured["max_logprob_error"] == judgement.wrong.tokens[0].logprob_error == error


def noisy(asked, level):
    def noise(pairs, scale):
        asked.append([score.prompt_end for _, score in pairs])
        return dict.fromkeys(LIMITS, level)

    return Tolerance(LIMITS, starting_limits={name: limit / 2 for name, limit in LIMITS.items()}, noise=noise)


def test_the_noise_is_asked_only_of_what_is_over_the_floor_and_widens_only_that():
    asked = []
    pairs = [request(gaps=[0.25], prompt_end="calm"), request(gaps=[2.5], prompt_end="sensitive")]
    judgement, cause = weigh(*zip(*pairs, strict=True), noisy(asked, 1))
    assert (cause, asked) == (None, [["sensitive"]])
    assert (judgement.measured["max_gap"], judgement.tolerances["max_gap"]) == (2.5, 3)


def test_a_mean_is_held_to_the_noise_of_its_whole_step():
    asked = []
    pairs = [request(errors=[0.75], prompt_end="a"), request(errors=[0.75], prompt_end="b")]
    assert (weigh(*zip(*pairs, strict=True), noisy(asked, 0.25))[1], asked) == (None, [["a", "b"]])


def test_once_one_request_is_wrong_no_other_is_scored_again():
    asked = []
    pairs = [request(gaps=[8]), request(gaps=[9], prompt_end="worst"), request("later", gaps=[1.4])]
    judgement, cause = weigh(*zip(*pairs, strict=True), noisy(asked, 0.5))
    assert cause == "s: a token is 9 nats below the reference's best, and the limit is 1.5"
    assert (asked, judgement.wrong_steps) == ([["worst"]], ["s"])
