"""The `speed` workload on real vLLM. `benchmarks.slowdown` repeats the planted fault, and counts false alarms."""

import pytest

from tests.engine.conftest import EAGER, PLANTED, QUICK, faults, on
from tests.engine.reproducing import assert_scripts_follow_the_faults

pytestmark = [pytest.mark.engine, pytest.mark.slow]
FIGURES = ("decode_tokens_per_s", "prefill_tokens_per_s", "first_token_s", "startup_s", "peak_memory_bytes")


@pytest.mark.parametrize(
    ("engine", "entrypoint"), [("current", "offline"), ("current", "server"), ("oldest", "offline")]
)
def test_every_figure_is_taken(tmp_path, small, engine, entrypoint):
    project = on(engine, tmp_path)
    project.matrix(model=small, env=QUICK, axes=EAGER | {"workload": "speed", "entrypoint": entrypoint})
    (case,) = project.run().results.cases
    assert (case.status, case.steps_not_run) == ("supported", {})
    assert all(getattr(case.speed, name) > 0 for name in FIGURES)
    assert [(each.batch_size, each.ran_as) for each in case.speed.decode] == [(n, "eager") for n in (1, 4, 5, 8)]


def test_output_that_is_wrong_only_without_logprobs_is_found_and_shown_again(project, small):
    project.env |= PLANTED
    project.matrix(model=small, axes=EAGER | {"workload": "speed", "fault": faults("wrong_without_logprobs")})
    run = project.run()
    (case,) = run.results.cases
    assert (case.status, case.cause.step.endswith("warm-up")) == ("wrong_output", True)
    assert "fastest" not in run.output
    assert_scripts_follow_the_faults(project, run)
