"""The adapter on vLLM 0.36.0's own CPU platform, which has no kernels in that wheel."""

import pytest

from tests.engine.conftest import on

pytestmark = [pytest.mark.engine, pytest.mark.slow]


def test_configurations_resolve(tmp_path):
    project = on("vllm-0.36", tmp_path)
    axes = {"device": "cpu", "compilation_mode": "NONE", "cudagraph_mode": ["NONE", "FULL"]}
    # Its CPU platform demands Triton, which it counts as present when the GPUs are hidden.
    project.matrix(stage="config", env={"VLLM_TARGET_DEVICE": "cpu", "CUDA_VISIBLE_DEVICES": ""}, axes=axes)
    results = project.run().results
    assert results.environments[0].packages["vllm"] == "0.36.0"
    assert [(case.status, case.fallbacks) for case in results.cases] == [
        ("supported", []),
        ("fallback", ["cudagraph_mode: FULL -> NONE"]),
    ]
