"""How far an engine may be from the reference."""

import pytest

from harness.matrix.settings import Judge
from harness.run.judges.tolerances import TOLERANCES, bounds, precision_of
from tests.unit.builders import score, trial, worker


def test_looser_tolerances_are_declared():
    assert bounds("float16", Judge(max_gap=0.01), [score()]) == (TOLERANCES["float16"] | {"max_gap": 0.01}, [])
    assert bounds("float16", Judge(max_gap=5), [score()])[1] == ["the matrix loosens max_gap"]
    precision = precision_of(trial(config={"dtype": "float16", "kv_cache_dtype": "fp8"}))
    assert bounds(precision, Judge(), [score()])[1] == ["quantised, so the tolerances are wide"]


@pytest.mark.parametrize(
    ("size", "max_gap", "times"),
    [(5, 0.05, None), (20, 0.05, None), (30, 0.075, None), (32, 0.08, "1.6"), (60, 0.15, "3.0"), (100, 0.15, "3.0")],
)
def test_tolerances_grow_with_large_logits_up_to_a_cap_and_never_shrink(size, max_gap, times):
    limits, weaker = bounds("float32", Judge(), [score(logit_size=size - 2), score(logit_size=size + 2)])
    assert limits["max_gap"] == max_gap
    assert weaker == ([f"the model's logits are large, so the tolerances are {times} times as wide"] if times else [])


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


def test_only_a_bound_above_its_default_is_called_looser():
    judge = Judge(model="acme/tiny", max_gap=0.05, max_request_gap=0.2, mean_logprob_error=0.03)
    limits = {"max_gap": 0.05, "max_request_gap": 0.2, "max_logprob_error": 0.1, "mean_logprob_error": 0.03}
    assert bounds("float32", judge, [score()]) == (limits, ["the matrix loosens max_request_gap, mean_logprob_error"])


def test_a_grown_tolerance_has_three_decimals():
    assert bounds("float32", Judge(), [score(logit_size=22.48)])[0]["max_gap"] == 0.056


@pytest.mark.parametrize(
    ("precision", "limits"),
    [
        ("float32", [0.05, 0.1, 0.1, 0.02]),
        ("float16", [0.15, 0.3, 0.3, 0.04]),
        ("bfloat16", [0.75, 1.5, 1.5, 0.2]),
        ("quantised", [3, 6, 6, 0.8]),
    ],
)
def test_the_defaults_are_the_measured_ones(precision, limits):
    names = ["max_gap", "max_request_gap", "max_logprob_error", "mean_logprob_error"]
    assert bounds(precision, Judge(), [score()])[0] == dict(zip(names, limits, strict=True))
