"""What a case asked for, held against the values that ran."""

import pytest

from harness.run.readback.comparison import compare, requested, same
from tests.unit.builders import plan

AUTOS = {"backend": "auto", "cudagraph_mode": "auto", "compilation_mode": "auto"}
VERSION_3 = {"attention_config": {"flash_attn_version": 3}}


@pytest.mark.parametrize(
    ("case", "asked"),
    [
        ({}, {}),
        ({"axes": {"cudagraph_mode": "FULL", "block_size": 32}}, {"cudagraph_mode": "FULL", "block_size": 32}),
        ({"axes": {"backend": "FA2"}}, {"backend": "FLASH_ATTN", "flash_attn_version": 2}),
        ({"env": {"VLLM_ATTENTION_BACKEND": "FLASHINFER"}}, {"backend": "FLASHINFER"}),
        ({"axes": {"backend": "TRITON_ATTN"}, "env": {"VLLM_ATTENTION_BACKEND": "X"}}, {"backend": "TRITON_ATTN"}),
        ({"engine": {"dtype": "half", "tensor_parallel_size": 2}}, {"dtype": "float16", "tensor_parallel_size": 2}),
        ({"engine": {"dtype": "float", "kv_cache_dtype": "fp8"}}, {"dtype": "float32", "kv_cache_dtype": "fp8"}),
        ({"engine": {"dtype": "bfloat16", "data_parallel_size": 2}}, {"dtype": "bfloat16", "data_parallel_size": 2}),
        ({"engine": {"dtype": "auto", "block_size": 32, "attention_config": {"other": 1}}}, {}),
        ({"engine": {"speculative_config": {"method": "ngram"}}}, {"speculation": True}),
        ({"compile_cache": "warm"}, {"compile_cache": "warm"}),
        ({"compile_cache": "cold"}, {}),
        ({"prove": {"preemption": True}}, {"preemption": True}),
        ({"prove": {"effective": {"proposer": "P", "backend": "B"}}}, {"proposer": "P", "backend": "B"}),
        ({"axes": {"backend": "TRITON_ATTN"}, "prove": {"effective": {"backend": "B"}}}, {"backend": "TRITON_ATTN"}),
    ],
)
def test_what_must_be_read_back(case, asked):
    assert requested(plan(**case)) == AUTOS | asked


def verdict(ran, **case):
    findings = compare(plan(**case), ran)
    return list(findings.fallbacks), list(findings.unverified)


@pytest.mark.parametrize(
    ("name", "asked", "ran", "changed"),
    [
        ("block_size", 32, 32, False),
        ("block_size", 32, 128, True),
        ("enable_prefix_caching", True, False, True),
        ("enable_prefix_caching", False, True, True),
        ("gpu_memory_utilization", 0.5, 0.25, True),
        ("distributed_executor_backend", "uni", "mp", True),
        ("scheduling_policy", "priority", "fcfs", True),
        ("load_format", "SafeTensors", "safetensors", False),
        ("quantization", "gptq", "auto_gptq", False),
        ("quantization", "awq_marlin", "auto_awq", False),
        ("quantization", "gptq", "auto_awq", True),
        ("quantization", "fp8", "none", True),
        ("served_model_name", "half", "half", False),
        # These leave the choice to vLLM, or are rewritten on their way.
        ("load_format", "auto", "safetensors", False),
        ("max_model_len", -1, 2048, False),
        ("tokenizer", "acme/tiny", "/models/tiny", False),
        ("revision", "main", "c0ffee", False),
        ("worker_cls", "acme.Worker", "acme.Wrapper", False),
        ("data_parallel_size_local", 2, 1, False),
        ("hf_overrides", {"a": 1}, "other", False),
    ],
)
def test_an_argument_that_the_platform_changed_is_a_fallback_in_a_variant_too(name, asked, ran, changed):
    case = {"axes": {"feature": {"variant": {"engine": {name: asked}}}}}
    assert verdict({name: ran}, **case) == ([f"{name}: {asked} -> {ran}"] if changed else [], [])


def test_only_what_must_be_read_back_is_unverified():
    case = {"axes": {"backend": "TRITON_ATTN", "seed": 1}, "engine": {"dtype": "float16", "block_size": 32}}
    findings = compare(plan(**case), {"block_size": None})
    assert (findings.fallbacks, set(findings.unverified)) == ((), {"backend", "seed", "dtype"})


@pytest.mark.parametrize("case", [{"axes": {"block_size": 32}}, {"engine": {"block_size": 32}}])
@pytest.mark.parametrize(
    ("proof", "ran", "lines", "unverified"),
    [
        (16, 16, ["block_size: 32 -> 16"], []),
        (16, 32, ["block_size: 16 -> 32"], []),
        (16, 64, ["block_size: 32 -> 64", "block_size: 16 -> 64"], []),
        (32, 64, ["block_size: 32 -> 64"], []),
        (32, 32, [], []),
        (32, None, [], ["block_size"]),
    ],
)
def test_a_proof_and_a_request_are_both_held(case, proof, ran, lines, unverified):
    assert verdict({"block_size": ran}, **case, prove={"effective": {"block_size": proof}}) == (lines, unverified)


@pytest.mark.parametrize(
    ("asked", "backend", "version", "lines", "unverified"),
    [
        ("FLASH_ATTN", "FLASH_ATTN", 3, [], []),
        ("FLASH_ATTN", "FLASH_ATTN", 2, ["flash_attn_version: 3 -> 2"], []),
        ("FLASH_ATTN", "FLASH_ATTN", None, [], ["flash_attn_version"]),
        ("FLASH_ATTN", "TRITON_ATTN", None, ["backend: FLASH_ATTN -> TRITON_ATTN"], []),
        ("FLASH_ATTN", None, None, [], ["backend"]),
        ("auto", "FLASH_ATTN", 2, ["flash_attn_version: 3 -> 2"], []),
        ("auto", "TRITON_ATTN", None, [], ["flash_attn_version"]),
    ],
)
def test_the_version_of_flash_attention(asked, backend, version, lines, unverified):
    ran = {"backend": backend, "flash_attn_version": version}
    assert verdict(ran, axes={"backend": asked}, engine=VERSION_3) == (lines, unverified)


def test_a_result_shows_the_modes_then_the_requests_then_a_few_more_values():
    ran = {"seed": 0, "dtype": "float16", "proposer": None, "max_num_seqs": 4, "backend": "B"}
    findings = compare(plan(engine={"max_num_seqs": 4, "max_logprobs": 5}), ran)
    assert list(findings.requested.items()) == [*AUTOS.items(), ("max_num_seqs", 4)]
    assert findings.effective == dict.fromkeys(AUTOS) | {"backend": "B", "max_num_seqs": 4, "dtype": "float16"}


@pytest.mark.parametrize(
    ("asked", "ran", "is_same"),
    [("full", "FULL", True), (1, 1.0, True), ("3", 3, True), ("NONE", None, False), (None, None, False), (1, 2, False)],
)
def test_an_unknown_value_is_the_same_as_nothing(asked, ran, is_same):
    assert same(asked, ran) == is_same


def test_the_number_of_drafts_is_compared_though_it_is_nested():
    engine = {"speculative_config": {"method": "ngram", "num_speculative_tokens": 3}}
    ran = {"speculation": True, "num_speculative_tokens": 1}
    assert verdict(ran, engine=engine) == (["num_speculative_tokens: 3 -> 1"], [])
