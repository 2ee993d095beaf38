"""IBM's Spyre platform, unchanged, as a declared device. It has its own worker, runner and scheduler."""

import socket

import pytest

from tests.engine.conftest import on

pytestmark = [pytest.mark.engine, pytest.mark.slow]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_it_is_judged_within_its_limit_and_its_data_type_is_read_from_the_model(tmp_path, small):
    project = on("spyre", tmp_path)
    env = {"SENDNN_INFERENCE_DYNAMO_BACKEND": "eager", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    devices = {"spyre": {"platform": "cpu", "env": env}}
    project.matrix(model=small, devices=devices, axes={"device": "spyre", "dtype": ["auto", "float16"]})
    plain, half = project.run().results.cases
    print(plain.effective, plain.evidence, plain.steps_not_run, plain.judgement)
    assert (plain.status, plain.judgement.reference) == ("supported", "transformers float32")
    assert (half.status, half.fallbacks) == ("fallback", ["dtype: float16 -> float32"])
    limit = plain.evidence["request_limit"]
    assert (limit["prompt_tokens"], limit["new_tokens"]) == (960, 64)
    assert "gets padded to 1024" in limit["refusal"]
