"""The adapter on vLLM 0.35.0, as far as that goes without a GPU."""

import subprocess

import pytest

from tests.contract import environments
from tests.running import TESTS

pytestmark = [pytest.mark.engine, pytest.mark.slow]
AFTER_THE_BUILD = """
from harness.child import adapter, engine, worker
print(adapter.drafts_with_logprobs(), engine._metrics(), worker._counters()["num_cudagraph_captured"])
"""


def test_configurations_resolve(project):
    project.options = [f"--matrix-python={environments.interpreter('newest')}"]
    axes = {"device": "cpu", "compilation_mode": "NONE", "cudagraph_mode": ["NONE", "FULL"]}
    # Its CPU platform demands Triton, which it counts as present when the GPUs are hidden.
    project.matrix(stage="config", env={"VLLM_TARGET_DEVICE": "cpu", "CUDA_VISIBLE_DEVICES": ""}, axes=axes)
    results = project.run().results
    assert results.environments[0].packages["vllm"] == "0.35.0"
    assert [(case.status, case.fallbacks) for case in results.cases] == [
        ("supported", []),
        ("fallback", ["cudagraph_mode: FULL -> NONE"]),
    ]


def test_what_is_read_after_the_build_is_there(project):
    argv = [environments.interpreter("newest"), "-c", AFTER_THE_BUILD]
    output = subprocess.check_output(argv, cwd=TESTS.parent, env=project.env, text=True)
    assert output.splitlines()[-1] == "True {} 0"
