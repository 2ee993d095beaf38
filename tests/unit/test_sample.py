import itertools
import json
import random

import pytest

from harness.matrix import loader
from harness.matrix.cases import sample


def load(tmp_path, axes, exclude=()):
    variants = {name: dict.fromkeys(labels) for name, labels in axes.items()}
    path = tmp_path / "m.yaml"
    path.write_text(json.dumps({"axes": {"device": ["cpu"], **variants}, "exclude": exclude}))
    return loader.load(path).cases


def pairs(cases):
    return {pair for case in cases for pair in itertools.combinations(sorted(case.axes.items()), 2)}


def test_six_axes_of_four_values_take_at_most_32_cases_and_the_seed_rotates_them(tmp_path):
    cases = load(tmp_path, dict.fromkeys("abcdef", "wxyz"))
    samples = [sample.pairwise(cases, str(seed)) for seed in range(4)]
    assert len(cases) == 4096
    assert max(map(len, samples)) <= 32
    assert len(set(map(frozenset, samples))) == 4
    assert sample.pairwise(cases[::-1], "0") == samples[0]


@pytest.mark.parametrize("seed", range(25))
def test_every_allowed_pair_is_covered_under_random_exclusions(tmp_path, seed):
    generator = random.Random(seed)
    axes = {name: "wxyz"[: generator.randint(2, 4)] for name in "abcde"[: generator.randint(3, 5)]}
    # No rule names "w", so some case is always left.
    rules = [generator.sample(sorted(axes), generator.randint(1, 3)) for _ in range(generator.randint(0, 6))]
    cases = load(tmp_path, axes, [{name: generator.choice(axes[name][1:]) for name in rule} for rule in rules])
    chosen = sample.pairwise(cases, str(seed))
    assert pairs(case for case in cases if case.id in chosen) == pairs(cases)
