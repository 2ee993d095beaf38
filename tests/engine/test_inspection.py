"""vLLM's inspection of a model class runs in a fork, and a class that vLLM could not inspect still fails.

To inspect a class, vLLM imports it in a new process and records what it supports.
"""

import pytest

from tests.engine.conftest import EAGER, QUICK, with_one_attempt
from tests.running import TESTS

pytestmark = [pytest.mark.engine, pytest.mark.more]


def test_a_fork_inspects_as_a_new_process_would(project, small, tmp_path):
    trace = tmp_path / "trace"
    project.env["VLLM_CACHE_ROOT"] = str(tmp_path / "vllm")  # vLLM inspects only a class that it has no notes on.
    env = QUICK | {"PYTHONPATH": str(TESTS / "planted_inspection"), "PLANTED_TRACE": str(trace)}
    classes = {name: {"engine": {"hf_overrides": {"architectures": [name]}}} for name in ("Healthy", "NeedsTheEngine")}
    project.matrix(model=small, stage="config", env=env, axes=EAGER | {"v": classes})
    run = with_one_attempt(project).run()
    healthy, faulty = run.results.cases
    assert healthy.outcome == "passed"
    assert faulty.outcome == "failed"
    assert "planted: a circular import" in run.log(faulty)
    imports = list(dict.fromkeys(trace.read_text().splitlines()))
    assert imports == ["Healthy in a fork", "NeedsTheEngine in a fork", "NeedsTheEngine in a new process"]
