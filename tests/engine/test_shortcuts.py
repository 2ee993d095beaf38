"""The shortcuts change no verdict on real vLLM."""

import pytest

from harness.matrix import loader
from tests.engine.conftest import QUICK

pytestmark = [pytest.mark.engine, pytest.mark.slow]


def test_one_variable_or_one_unhashed_setting_makes_another_engine(project, small):
    """`compute_hash()` leaves the seed out."""
    variants = {"plain": {}, "variable": {"env": {"ANY": "1"}}, "setting": {"engine": {"seed": 1}}}
    axes = {"device": "cpu", "compilation_mode": "NONE", "v": variants, "cudagraph_mode": ["NONE", "FULL"]}
    project.matrix(model=small, env=QUICK, axes=axes)
    cases = project.run().results.cases
    assert [case.status for case in cases] == ["supported", "fallback"] * 3
    assert [case.shared_with for case in cases] == [name for case in cases[::2] for name in (None, case.name)]
    assert len(list((project.root / "cache/compile").iterdir())) == 3


@pytest.mark.parametrize("name", ["smoke", "cudagraph_modes", "engine_features", "speculative_decoding"])
def test_a_shipped_matrix_meets_its_rules_and_a_shared_engine_changes_nothing(project, small, name):
    """A case that rests on another's engine takes the most shortcuts. One for each such engine runs again with none."""
    path, options = loader.shipped() / f"{name}.yaml", ["--device=cpu", f"--matrix-model={small}"]
    if name in ("smoke", "speculative_decoding"):  # No row of these compiles the model.
        project.env |= QUICK
    quick = project.run(path, *options, report="quick")
    # A rule cannot know the processor, and vLLM refuses an FP8 cache on one that lacks these instructions.
    red = [case for case in quick.results.cases if case.outcome != "passed"]
    assert [case.id for case in red if not (case.status == "rejected" and "AVX-512" in case.cause.message)] == []
    assert all(case.shortcuts for case in quick.results.cases)
    sharing = {case.shared_with: case for case in quick.results.cases if case.shared_with}.values()
    if sharing:
        isolated = project.run(*(f"{path}::{case.id}" for case in sharing), *options, "--matrix-isolate")
        assert {case.id: (case.status, case.effective, case.shortcuts) for case in isolated.results.cases} == {
            case.id: (case.status, case.effective, []) for case in sharing
        }
