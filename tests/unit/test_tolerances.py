"""How far an engine may be from the reference."""

import pytest

from harness.matrix.settings import Judge
from harness.run.judges.tolerances import TOLERANCES, bounds, precision_of
from tests.unit.builders import score, trial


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
