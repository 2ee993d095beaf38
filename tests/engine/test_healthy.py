"""Healthy engines raise no false alarm. With `-s` this prints their margins. test_traffic.py has those of `traffic`."""

import subprocess

import pytest

from scripts import engines
from tests.engine.conftest import NO_PREFIX_CACHE, ONLY_TEXT, PLANTED, QUICK, on, with_one_attempt

pytestmark = [pytest.mark.engine, pytest.mark.slow]
PROCESS = {"inside": {}, "apart": {"env": {"VLLM_ENABLE_V1_MULTIPROCESSING": "1"}}}
DTYPES = ["bfloat16", "float16", "float32"]
CUTS_OFF_BITS = """
import torch
from vllm import _custom_ops
ones = torch.ones(1, 64, dtype=torch.bfloat16)
residual = ones * 256
_custom_ops.fused_add_rms_norm(ones * 1.5, residual, ones[0], 1e-5)
print(float(residual[0, 0]) == 256)  # The sum is 257.5, between 256 and 258.
"""


def margins(run):
    for case in run.results.cases:
        print(case.id, case.status, case.evidence.get("engine_process"), case.judgement and case.judgement.measured)
    return run.results.cases


def test_across_dtypes_eager_and_compiled_in_process_and_not(project):
    compiled = {"compilation_mode": "VLLM_COMPILE", "env": {"TORCHDYNAMO_DISABLE": None}}
    project.matrix(
        env=QUICK,
        axes={"device": "cpu", "compilation_mode": "NONE", "process": PROCESS, "dtype": DTYPES} | ONLY_TEXT,
        include=[
            compiled | {"dtype": "float16", "process": "inside"},
            compiled | {"dtype": "float32", "process": "apart"},
        ],
    )
    cases = margins(project.run())
    assert [case.status for case in cases] == ["supported"] * 6 + ["fallback"] * 2
    assert {case.effective["compilation_mode"] for case in cases[6:]} == {"DYNAMO_TRACE_ONCE"}
    assert {case.evidence["engine_process"] for case in cases} == {"in-process", "multi-process"}


@pytest.mark.parametrize("engine", ["current", "oldest"])
def test_compiled_as_vllm_does_by_default(tmp_path, small, engine):
    project = on(engine, tmp_path)
    axes = {"device": "cpu", "backend": ["auto", "FLASH_ATTN"], "cudagraph_mode": ["NONE", "FULL"]}
    project.matrix(model=small, engine=NO_PREFIX_CACHE if engine == "oldest" else {}, axes=axes)
    cases = margins(project.run("--matrix-strict"))
    assert [(case.status, case.outcome) for case in cases] == [("supported", "passed"), *[("fallback", "failed")] * 3]
    assert {case.effective["compilation_mode"] for case in cases} == {"DYNAMO_TRACE_ONCE"}


def test_a_model_with_large_logits(project):
    axes = {"device": "cpu", "compilation_mode": "NONE", "dtype": DTYPES} | ONLY_TEXT
    project.matrix(model="openai-community/gpt2", env=QUICK, axes=axes)
    assert [case.status for case in margins(project.run())] == ["supported"] * 3


def test_the_oldest_vllms_kernel_that_cuts_off_bits_is_no_false_alarm(tmp_path):
    """Its own `fused_add_rms_norm` rounds the residual towards zero in every layer. torch's rounds to the nearest."""
    probe = subprocess.run([engines.engine("oldest"), "-c", CUTS_OFF_BITS], capture_output=True, text=True, check=True)
    project = on("oldest", tmp_path)
    kernels = {"its_own": {}, "of_torch": {"engine": {"compilation_config": {"custom_ops": ["all", "-rms_norm"]}}}}
    axes = {"device": "cpu", "compilation_mode": "NONE", "dtype": "bfloat16", "v": kernels} | ONLY_TEXT
    project.matrix(env=QUICK, axes=axes)
    its_own = "wrong_output" if probe.stdout.split()[-1] == "True" else "supported"
    assert [case.status for case in margins(with_one_attempt(project).run())] == [its_own, "supported"]


def test_the_fp8_cache_that_cuts_off_bits_is_no_false_alarm(project, whole_vocabulary):
    """The CPU's kernel rounds keys and values towards zero. Two layers show that more than the whole model does."""
    kernels = {"its_own": {}, "to_nearest": {"env": {"ROUND_THE_CACHE_TO_NEAREST": 1}}}
    axes = {"device": "cpu", "compilation_mode": "NONE", "v": kernels}
    project.matrix(model=whole_vocabulary, env=PLANTED, engine={"kv_cache_dtype": "fp8"}, axes=axes)
    its_own, to_nearest = margins(with_one_attempt(project).run())
    if its_own.status == "rejected" and "AVX-512" in its_own.cause.message:
        pytest.skip("vLLM has no fp8 cache on this processor")
    assert to_nearest.status == "supported"
    # Whether the error passes a limit depends on the processor's other kernels.
    errors = [case.judgement.measured["mean_logprob_error"] for case in (its_own, to_nearest)]
    assert errors[0] > 1.5 * errors[1]
