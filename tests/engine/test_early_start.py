"""A case that starts early harms neither itself nor the case that is running.

To start early is to import vLLM and resolve the configuration while another case's engine has the device. These tests
run real vLLM on simchip, the simulated accelerator in `examples/`. A unit is one of its cards.
"""

import pytest

from tests.engine.test_graphs import V1, axes, on_simchip
from tests.running import TESTS

pytestmark = [pytest.mark.engine, pytest.mark.slow]


def events_of(tmp_path, model, **faults):
    """Run a case for each fault. All must be supported at their first attempt. Each event is returned once."""
    project, trace = on_simchip(V1, tmp_path), tmp_path / "trace"
    trace.touch()
    variants = {tag: {"engine": {"additional_config": {"tag": tag, "fault": fault}}} for tag, fault in faults.items()}
    env = {"PYTHONPATH": str(TESTS / "planted_early_starts"), "PLANTED_TRACE": str(trace)}
    engine = {"gpu_memory_utilization": 0.5}  # This leaves room for the memory that a fault takes.
    project.matrix(model=model, env=env, engine=engine, axes=axes("NONE", v=variants, workload="text"))
    assert [(case.status, case.attempts) for case in project.run().results.cases] == [("supported", [])] * len(faults)
    return list(dict.fromkeys(trace.read_text().splitlines()))


def test_a_platform_that_takes_memory_before_the_build_is_not_started_early(tmp_path, small):
    events = events_of(tmp_path, small, first="takes_memory", second="takes_memory")
    assert events == ["first configured", "first stopped", "second configured", "second stopped"]


def test_a_failure_beside_another_engine_does_not_count(tmp_path, small):
    events = events_of(tmp_path, small, first="outlasts_a_failure", second="needs_an_idle_unit")
    assert events == ["first configured", "second failed", "first stopped", "second configured", "second stopped"]
