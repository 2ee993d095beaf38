"""Each rule of the `sampling` workload's judge at its edge, on output that is written out."""

import functools
from dataclasses import replace

import pytest

from harness.workloads.sampling import Sampling
from harness.workloads.sampling.penalties import ADJUSTMENTS
from harness.workloads.sampling.requests import DISTRIBUTIONS, ENDINGS, PENALTIES, SEEDS, TEMPERATURE, TRUNCATION
from tests.unit.builders import transcript, trial
from tests.unit.fixed_model import answered, reference, wrong

NO_DIFFERENCE = "it changed no choice of this model's by more than rounding"


def draws(tokens=(1, 2), **more):
    return [answered(TEMPERATURE, tokens, prompt=[n], **each, **more) for n, each in enumerate(DISTRIBUTIONS)]


def judged(*batches, drawn=None, logprobs=0, log_total=4, before_the_stop=" a", **bounds):
    """Two draws at each temperature come first, which are too few to be wrong."""
    output = transcript(*drawn or draws(), *batches)
    score = functools.partial(reference, log_total=log_total, text=f"{before_the_stop}b c")
    findings = Sampling().judge(output, trial(reference=score, settings={"judge": bounds}, logprobs=logprobs))
    # So few draws cannot bound the temperature. test_sampling_paths.py tests that.
    findings.steps_not_run.pop(TEMPERATURE, None)
    findings.evidence.pop("temperature_proof", None)
    return findings


def limits(findings):
    return [each["limit"] for each in findings.evidence["draws"].values()]


def test_the_evidence_has_each_distance_with_its_limit():
    assert judged().evidence == {
        "draws": {
            "temperature 1": {"distance": 0.512, "limit": 1.905, "log_likelihood_ratio": 0},
            "temperature 0.3": {"distance": 0.814, "limit": 1.905, "log_likelihood_ratio": -1.5},
            "temperature 2": {"distance": 0.384, "limit": 1.905, "log_likelihood_ratio": -0.2},
        }
    }


def test_the_limit_grows_by_the_engines_own_rounding_and_more_when_cold():
    assert limits(judged(drawn=draws(error=-0.012))) == [1.911, 1.925, 1.911]


def test_without_logprobs_the_limit_grows_by_the_rounding_that_is_tolerated():
    bare = [
        replace(batch, outputs=[replace(output, completions=[replace(output.completions[0], logprobs=[])])])
        for batch in draws()
        for output in batch.outputs
    ]
    assert limits(judged(drawn=bare, logprobs=None, mean_logprob_error=0.6)) == [2.205, 2.905, 2.205]


def test_draws_that_another_rank_repeats_or_another_step_makes_are_not_counted():
    other = answered(TRUNCATION, [1], prompt=[8], temperature=1)
    greedy = answered(TEMPERATURE, [1], prompt=[9])
    assert judged(*draws(), other, greedy).evidence == judged().evidence


def test_cold_draws_prove_nothing_if_they_would_fit_temperature_1():
    warm, _, hot = draws()
    findings = judged(drawn=[warm, draws([1] * 30)[1], hot])
    assert findings.wrong is None
    assert "with their temperatures ignored" in findings.no_proof


def test_draws_that_are_all_the_best_token_are_wrong_where_it_is_hot():
    said = "the draws at 2 are 0.55 from the reference's distribution, and the limit is 0.49"
    assert judged(drawn=draws([1] * 30)).wrong == wrong(TEMPERATURE, said)


def test_draws_right_on_the_limit_are_right(monkeypatch):
    monkeypatch.setattr("harness.workloads.sampling.draws.distance_from_uniform", lambda quantiles: 0.5)
    monkeypatch.setattr("harness.workloads.sampling.draws.distance_limit", lambda count: 0.5)
    assert judged().wrong is None


def test_a_token_outside_its_cut_is_wrong_beyond_the_largest_gap():
    outside = answered(TRUNCATION, [1, 3], temperature=2, top_k=2)
    assert judged(outside).wrong == wrong(TRUNCATION, "'a' is not among the best 2 tokens")
    assert judged(outside, max_gap=1).wrong is None


def test_an_ignored_penalty_is_wrong_beyond_the_largest_gap():
    ignored = answered(PENALTIES, [1, 1], presence_penalty=2.2345)
    said = "with presence_penalty=2.2345, a token is 1.23 nats below the best, and the limit is 0.05"
    assert judged(ignored).wrong == wrong(PENALTIES, said, request=0, ratio_to_limit=pytest.approx(24.69))


def test_an_adjustment_that_changed_no_choice_beyond_rounding_is_declared():
    findings = judged(answered(PENALTIES, [1, 1], presence_penalty=2), max_gap=1)
    assert (findings.wrong, findings.steps_not_run) == (None, dict.fromkeys(ADJUSTMENTS, NO_DIFFERENCE))


def test_one_request_that_an_adjustment_changed_proves_it():
    batches = [answered(PENALTIES, [1, 2], frequency_penalty=2), answered(PENALTIES, [1, 1], frequency_penalty=-2)]
    findings = judged(*batches, *batches)
    assert (findings.wrong, set(ADJUSTMENTS) - set(findings.steps_not_run)) == (None, {"frequency_penalty"})


def test_repetition_alone_needs_a_reference_with_logits():
    batches = answered(PENALTIES, [1], prompt=[1], repetition_penalty=9), answered(PENALTIES, [2], logit_bias={"2": 9})
    assert judged(*batches).wrong.message.startswith("penalties: with repetition_penalty=9")
    findings = judged(*batches, log_total=None)
    assert findings.wrong is None
    assert findings.steps_not_run == {
        "presence_penalty": NO_DIFFERENCE,
        "frequency_penalty": NO_DIFFERENCE,
        "repetition_penalty": "it works on logits, which this reference does not give",
    }


@pytest.mark.parametrize(("repeating", "problem"), [(2, None), (1, "only 1 of 4 requests repeated under their seeds")])
def test_half_of_the_seeded_requests_must_repeat(repeating, problem):
    first = [answered(SEEDS, [1, 2], temperature=2, seed=seed) for seed in range(4)]
    again = [answered(SEEDS, [1, 2 if seed < repeating else 3], temperature=2, seed=seed) for seed in range(4)]
    # Neither of these is a seeded request of that step.
    others = answered(SEEDS, [1]), answered(TRUNCATION, [1], temperature=2, seed=9)
    assert judged(*first, *again, *others).wrong == (problem and wrong(SEEDS, problem))


@pytest.mark.parametrize(("last", "problem"), [(3, None), (2, "a request's n completions are all the same")])
def test_the_completions_of_each_request_must_differ(last, problem):
    batches = answered(SEEDS, [1], [2], temperature=2, n=2), answered(SEEDS, [2], [2], [last], temperature=2, n=3)
    assert judged(*batches).wrong == (problem and wrong(SEEDS, problem))


@pytest.mark.parametrize(("text", "before_the_stop"), [(" a", " a"), ("a", " a"), (" a", "a")])
def test_a_stop_string_ends_the_text_with_or_without_its_first_space(text, before_the_stop):
    stopped = answered(ENDINGS, [1] * 3, length=8, text=text, ending="stop", stop=["b"])
    assert judged(stopped, before_the_stop=before_the_stop).wrong is None


@pytest.mark.parametrize(
    ("count", "text", "ending"), [(4, " a", "stop"), (3, " ab", "stop"), (3, " a ", "stop"), (3, " a", "length")]
)
def test_any_other_ending_at_a_stop_string_is_wrong(count, text, ending):
    stopped = answered(ENDINGS, [1] * count, length=8, text=text, ending=ending, stop=["b"])
    assert judged(stopped).wrong == wrong(ENDINGS, f"stop=['b'] left {text!r} after {count} tokens, not 'a' after 3")


@pytest.mark.parametrize(
    ("tokens", "is_right"),
    [([1, 1, 4], True), ([4], False), ([1, 1, 1], False), ([1, 1, 1, 4], False), ([4] * 3, False)],
)
def test_the_stop_token_comes_right_after_min_tokens(tokens, is_right):
    held = answered(ENDINGS, tokens, length=8, logit_bias={"4": 100}, stop_token_ids=[4], min_tokens=2)
    said = f"with min_tokens=2 and a bias towards the stop token, the request ended after {len(tokens)} tokens"
    assert judged(held).wrong == (None if is_right else wrong(ENDINGS, said))
