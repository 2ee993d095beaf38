"""Each of the sampler's paths is judged by itself, on the toy stand-in with faults that only one path has."""

import itertools
import math
import random

import pytest

from harness import Request, Sample, judge_tokens
from harness.workloads.sampling import Sampling
from harness.workloads.sampling import requests as sampling
from harness.workloads.sampling.seeds import judge_seeds
from harness.workloads.sampling.temperature import judge_temperature
from tests.unit import toy_engine
from tests.unit.test_toy_workloads import changing, ignoring
from tests.unit.toy_engine import Model, ToyDriver, ToyEngine, judged, run, toy_trial

FIRST_FUSED = "only top-k"


class Points:
    """Stands in for the toy sampler's random generator. It picks the token at the next of these points."""

    def __init__(self, points, by_id=False):
        self._points, self._by_id = points, by_id

    def choices(self, tokens, weights):
        pairs = sorted(zip(tokens, weights, strict=True)) if self._by_id else list(zip(tokens, weights, strict=True))
        point, totals = next(self._points) * sum(weights), itertools.accumulate(weight for _, weight in pairs)
        return [next((token for (token, _), total in zip(pairs, totals, strict=True) if total > point), tokens[-1])]


class SameNoise:
    """Adds the same Gumbel noise to the logits at every draw."""

    def __init__(self, seed):
        chance = random.Random(seed)
        self._noise = [chance.expovariate(1) for _ in range(toy_engine.VOCABULARY)]

    def choices(self, tokens, weights):
        return [max(zip(tokens, weights, strict=True), key=lambda pair: pair[1] / self._noise[pair[0]])[0]]


def with_fused_sampler(generator_for):
    """Only a batch without seeds and logprobs, and with top-k or top-p, gets `generator_for(request's number)`."""

    class Fused(ToyDriver):
        numbers = itertools.count()

        def _complete(self, request, prompt, settings, chance):
            is_fused = (
                settings["logprobs"] is None and "seed" not in settings and (settings["top_k"] or settings["top_p"] < 1)
            )
            return super()._complete(
                request, prompt, settings, generator_for(next(self.numbers)) if is_fused else chance
            )

    return Sampling().judge(run(Sampling(), ToyEngine(Fused(Model()))), toy_trial(Model()))


def stream(seed):
    return iter(random.Random(seed).random, None)


@pytest.mark.parametrize(
    ("generator_for", "words"),
    [
        (lambda number: Points(itertools.repeat(0.37)), "from the reference's distribution"),
        (lambda number: Points(itertools.repeat(number * 0.618 % 1)), "the same request's earlier draws"),
        (lambda number: Points(itertools.repeat(number * 0.618 % 1), by_id=True), "the same request's earlier draws"),
        (SameNoise, "the same request's earlier draws"),
        (lambda number: Points(stream(number // 4)), "other requests' draws"),
        (lambda number: Points(stream(number % sampling.PATH_REQUESTS)), "other requests' draws"),
    ],
)
def test_a_fused_sampler_that_reuses_its_random_numbers_is_wrong(generator_for, words):
    wrong = with_fused_sampler(generator_for).wrong
    assert (wrong.step, words in wrong.message) == (FIRST_FUSED, True)


def test_a_healthy_fused_sampler_is_right_and_each_path_has_its_figures():
    findings = with_fused_sampler(lambda number: Points(stream(number), by_id=True))
    assert (findings.wrong, findings.steps_not_run) == (None, {})
    assert list(findings.evidence["sampling_paths"]) == list(sampling.PATHS)


def test_the_fused_paths_batches_have_nothing_that_turns_a_fused_sampler_off():
    output = run(Sampling(), ToyEngine(ToyDriver(Model())))
    for step in list(sampling.PATHS)[1:4]:
        asked = [each.parameters(5) for batch in output.of_step(step).batches for each in batch.requests]
        assert {(each["temperature"] > 0, each["logprobs"], each.get("seed")) for each in asked} == {(True, None, None)}


@pytest.mark.parametrize("spread", [0.5, 6])
@pytest.mark.parametrize(("factor", "how"), [(1.25, "higher"), (0.8, "lower")])
def test_a_temperature_that_is_a_quarter_off_is_wrong_on_flat_and_sure_models(spread, factor, how):
    driver = ToyDriver(Model(spread), fault=changing("temperature", lambda old: old * factor))
    findings = judge_tokens(run(Sampling(), ToyEngine(driver)), toy_trial(Model(spread)), rules=judge_temperature)
    assert f"with a {how} temperature" in findings.wrong.message


@pytest.mark.parametrize(("spread", "is_proven"), [(0.02, False), (0.5, True), (6, True)])
def test_the_temperature_is_bounded_or_else_unverified(spread, is_proven):
    findings = judged(Sampling(), model=Model(spread))
    assert (findings.wrong, sampling.TEMPERATURE not in findings.steps_not_run) == (None, is_proven)
    assert (findings.evidence["temperature_proof"] > math.log(1000)) == is_proven


@pytest.mark.parametrize(
    ("fault", "step"),
    [
        (ignoring("allowed_token_ids"), sampling.ALLOWED),
        (changing("allowed_token_ids", lambda allowed: allowed[:1]), sampling.ALLOWED),
        (ignoring("bad_words"), sampling.BAD_WORD),
        (changing("bad_words", lambda words: words[0].split()[:1]), sampling.BAD_PHRASE),
    ],
)
def test_a_mask_that_forbids_too_little_or_too_much_is_wrong(fault, step):
    assert judged(Sampling(), fault).wrong.step == step


@pytest.mark.parametrize(("error", "speculates", "is_wrong"), [(0, False, True), (0.1, False, False), (0, True, False)])
def test_seeded_draws_may_differ_only_as_often_as_the_logprobs_do(error, speculates, is_wrong):
    def sample(seed, last, error):
        rows = [{1: -0.5 + error, 2: -1.5, 3: -2.5}] * 2
        return Sample(sampling.SEEDS, Request([7], 2, {"temperature": 2, "seed": seed}), [7], [1, last], rows), None

    pairs = [sample(seed, 2, 0) for seed in range(8)] + [sample(seed, 2 + (seed < 3), error) for seed in range(8)]
    assert bool(judge_seeds(type("Scored", (), {"pairs": pairs}), speculates).wrong) == is_wrong
