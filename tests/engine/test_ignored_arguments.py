"""An argument that real vLLM ignores is unverified or a fallback, although the output is right."""

import pytest

from tests.engine.conftest import EAGER, PLANTED

pytestmark = pytest.mark.engine

CONNECTOR = {"kv_connector": "ExampleConnector", "kv_role": "kv_both"}


@pytest.mark.slow
def test_only_an_argument_that_is_seen_at_work_passes_a_strict_run(project, small):
    variants = {
        "honoured": {"engine": {"model_impl": "transformers", "max_num_seqs": 12, "enable_expert_parallel": False}},
        "ignored": {
            # The plant drops the first two. vLLM's CPU platform ignores the third by itself.
            "engine": {"model_impl": "transformers", "kv_transfer_config": CONNECTOR, "cpu_offload_gb": 1},
            "env": {"IGNORED_ARGUMENTS": 1},
        },
    }
    project.matrix(model=small, env=PLANTED, axes=EAGER | {"v": variants})
    cases = project.run("--matrix-strict").by("v")
    assert {label: (case.status, case.outcome, case.unverified) for label, case in cases.items()} == {
        "honoured": ("supported", "passed", []),
        "ignored": ("fallback", "failed", ["model_impl", "cpu_offload_gb"]),
    }
    assert cases["ignored"].fallbacks == ["kv_load: True -> False"]
