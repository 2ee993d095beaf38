"""How far an engine may be from the reference."""

from dataclasses import replace

import pytest

from harness.child.protocol.reference import Position, Rounding, Score
from harness.judging.reference import ReferenceScores
from harness.judging.samples import samples_of
from harness.judging.scoring import judge_tokens
from harness.judging.tolerances import LIMIT_NAMES, ROUNDING_SCALES, precision_of, tolerance_for
from tests.unit.builders import batch, model_info, score, transcript, trial, worker

PAIRS = [(samples_of(transcript(batch()), model_info())[0], score())]
STARTING_LIMITS = dict(zip(LIMIT_NAMES, (0.45, 0.9, 0.9, 0.12), strict=True))


def allowed(dtype="bfloat16", judge=None, can_round=False, reference=None, **config):
    given = trial(settings={"judge": judge or {}}, config={"dtype": dtype, **config}, reference=reference)
    return tolerance_for(given, ReferenceScores("r", [], can_emulate_rounding=can_round))


def rounding_to(*scores, asked=None):
    """A reference that gives these in turn."""
    answers = iter(scores)

    def reference(questions):
        (asked if asked is not None else []).extend(question.rounding for question in questions)
        return ReferenceScores("r", [next(answers) for _ in questions], can_emulate_rounding=True)

    return reference


@pytest.mark.parametrize(
    ("config", "limits"),
    [
        ({"dtype": "float32"}, [0.05, 0.1, 0.1, 0.02]),
        ({"dtype": "float16"}, [0.15, 0.3, 0.3, 0.04]),
        ({"dtype": "bfloat16"}, [0.75, 1.5, 1.5, 0.2]),
        ({"quantization": "awq"}, [3, 6, 6, 0.8]),
    ],
)
def test_a_reference_that_cannot_round_has_the_measured_table(config, limits):
    assert allowed(**config).limits(PAIRS, lambda _: False) == dict(zip(LIMIT_NAMES, limits, strict=True))


def test_looser_tolerances_are_declared():
    assert allowed(judge={"model": "acme/tiny", "max_gap": 0.75}).caveats == ()
    looser = {"max_request_gap": 2, "mean_logprob_error": 0.3}
    assert allowed(judge=looser).caveats == ("the matrix loosens max_request_gap, mean_logprob_error",)
    assert allowed(judge=looser, can_round=True).caveats == allowed(judge=looser).caveats
    assert allowed(kv_cache_dtype="fp8").caveats == ("quantised, so the tolerances are wide",)


@pytest.mark.parametrize(
    ("config", "loaded", "precision"),
    [
        ({"dtype": "float32"}, [None], "float32"),
        ({"dtype": "float32"}, ["float32", "bfloat16", "float16"], "bfloat16"),
        ({"dtype": "float16"}, ["float32"], "float16"),
        ({"dtype": "float16", "kv_cache_dtype": "float16"}, [], "float16"),
        ({"dtype": "float32", "quantization": "awq"}, [], "quantised"),
        ({"dtype": "a vendor's own"}, [], "bfloat16"),
    ],
)
def test_the_precision_is_the_coarsest_that_is_configured_or_loaded(config, loaded, precision):
    workers = [worker(loaded={"dtype": dtype} if dtype else {}) for dtype in loaded]
    assert precision_of(trial(*workers, config=config)) == precision


@pytest.mark.parametrize(
    ("config", "types"),
    [
        ({"dtype": "float16"}, ("float16", "float16")),
        ({"kv_cache_dtype": "bfloat16"}, ("bfloat16", "bfloat16")),
        ({"kv_cache_dtype": "fp8"}, ("bfloat16", "float8_e4m3fn")),
        ({"kv_cache_dtype": "fp8_e4m3"}, ("bfloat16", "float8_e4m3fn")),
        ({"dtype": "float32", "kv_cache_dtype": "fp8_e5m2"}, ("float32", "float8_e5m2")),
        ({"dtype": "float32"}, None),
        ({"kv_cache_dtype": "int8"}, None),
        ({"quantization": "awq"}, None),
        ({"judge": dict.fromkeys(LIMIT_NAMES, 1)}, None),
    ],
)
def test_the_reference_rounds_as_the_engine_does_at_every_scale_or_not_at_all(config, types):
    asked = []
    reference = rounding_to(*[score()] * len(ROUNDING_SCALES), asked=asked)
    answers = iter([False, True] * len(ROUNDING_SCALES))
    allowed(**config, can_round=True, reference=reference).limits(PAIRS, lambda _: next(answers))
    assert asked == ([Rounding(*types, scale) for scale in ROUNDING_SCALES] if types else [])


def test_what_is_within_the_floor_is_not_scored_again():
    assert allowed(can_round=True).limits(PAIRS, lambda _: True) == STARTING_LIMITS


def test_limits_grow_to_three_times_the_noise_until_they_suffice_but_the_matrixs_own_stay():
    reference = rounding_to(score(0, 0, 0.5), score(0, 0, 0.1), score(0, 0.1, 1.1111))
    limits = allowed(judge={"max_gap": 0.1}, can_round=True, reference=reference).limits(
        PAIRS, lambda limits: limits["max_logprob_error"] > 2
    )
    assert limits == dict(zip(LIMIT_NAMES, (0.1, 6.667, 3.333, 1.311), strict=True))


@pytest.mark.parametrize(("needed", "tries"), [(1.8, 4), (1.81, 1)])
def test_a_hopeless_error_gets_one_scale(needed, tries):
    asked = []
    reference = rounding_to(*[score()] * 4, asked=asked)
    limits = allowed(can_round=True, reference=reference).limits(PAIRS, lambda limits: limits["max_gap"] >= needed)
    assert (limits, len(asked)) == (STARTING_LIMITS, tries)


@pytest.mark.parametrize(("moved", "max_gap"), [({2: -2}, 3), ({3: -9}, 0.45), ({4: -5}, 3)])
def test_without_logprobs_the_noise_is_that_of_the_token_and_of_the_best_two(moved, max_gap):
    def scored(logprobs):
        return Score("p", [Position(0, list(logprobs.items()), "a", "b")])

    true = {1: -0.5, 2: -1, 3: -3, 4: -4}
    sample = replace(PAIRS[0][0], tokens=[4], logprobs=[])
    rounded = scored({token: logprob for token, logprob in (true | moved).items() if token != 1})
    limits = allowed(can_round=True, reference=rounding_to(rounded)).limits([(sample, scored(true))], lambda _: False)
    assert limits["max_gap"] == max_gap


def judged(error, noise, **judge):
    def reference(questions):
        off = error - noise if questions[0].rounding else error
        return ReferenceScores("r", [score(0, off, off)], can_emulate_rounding=True)

    return judge_tokens(
        transcript(batch()), trial(settings={"judge": judge}, config={"dtype": "bfloat16"}, reference=reference)
    )


def test_wide_limits_are_declared_and_the_widest_prove_nothing():
    assert judged(0.2, 0.106).judgement["weaker"] is None
    marked = judged(0.2, 0.5)
    assert marked.judgement["weaker"].endswith("so the tolerances are 7.5 times as wide")
    assert (marked.wrong, marked.no_proof) == (None, None)
    said = "in this data type rounding moves the model's logprobs as far as a fault would"
    assert judged(0.2, 0.51).no_proof == said
    assert judged(0.2, 0.51, mean_logprob_error=2).no_proof is None


@pytest.mark.parametrize(
    ("error", "loaded", "can_round", "verdict"),
    [
        pytest.param(0.043, {}, True, "bfloat16", id="as on vllm-metal"),
        pytest.param(0.022, {}, True, "bfloat16", id="within float16's limit, and far above its noise"),
        pytest.param(0.11, {}, True, "wrong", id="within bfloat16's limit, and far above its noise"),
        (0.5, {}, True, "wrong"),
        (0.043, {"dtype": "float32"}, True, "wrong"),
        (0.043, {}, False, "wrong"),
        (0.01, {}, True, "right"),
    ],
)
def test_an_unread_data_type_excuses_only_the_errors_that_a_coarser_one_causes(error, loaded, can_round, verdict):
    def reference(questions):
        rounding = questions[0].rounding
        off = error - ({"float16": 0.004, "bfloat16": 0.03}[rounding.dtype] if rounding else 0)
        return ReferenceScores("r", [score(0, off, off)], can_emulate_rounding=can_round)

    found = judge_tokens(transcript(batch()), trial(worker(loaded=loaded), reference=reference))
    line = f"precision: the data type could not be read, and the errors are those of {verdict}, not of float32"
    assert (bool(found.wrong), found.fallbacks) == (verdict == "wrong", (line,) * (verdict == "bfloat16"))
    assert found.judgement["tolerances"]["mean_logprob_error"] == (0.12 if verdict == "bfloat16" else 0.02)
