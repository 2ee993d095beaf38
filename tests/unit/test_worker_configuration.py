"""A `VllmConfig` of each release, read into one shape."""

import enum
import sys
from types import SimpleNamespace as Fake

import pytest

from harness.child.protocol.engine import Graphs, Platform
from harness.child.readback.configuration import read_configuration, read_platform, tasks_of

Mode = enum.Enum("Mode", "FULL_AND_PIECEWISE FLASH_ATTN")


def model(**changes):
    plain = {"runner_type": "generate", "is_encoder_decoder": False, "is_multimodal_model": False, "hf_config": Fake()}
    return Fake(**plain | changes)


def config(drafts=0, scheduler=None, cache=None, **compilation):
    """As vLLM 0.32 has it."""
    scheduler = {"enable_chunked_prefill": True, "scheduler_cls": "vllm.v1.Scheduler"} | (scheduler or {})
    compilation = {"mode": 3, "cudagraph_capture_sizes": [24, 8, 4, 2, 1]} | compilation
    return Fake(
        model_config=model(dtype="torch.float16", max_model_len=1024, quantization=None, seed=1),
        lora_config=None,
        cache_config=Fake(cache_dtype="fp8", block_size=16, enable_prefix_caching=None, **cache or {}),
        scheduler_config=Fake(max_num_batched_tokens=256, max_num_seqs=6, policy="fcfs", **scheduler),
        attention_config=Fake(backend=Mode.FLASH_ATTN, seed=2),
        compilation_config=Fake(cudagraph_mode=Mode.FULL_AND_PIECEWISE, **compilation),
        speculative_config=Fake(num_speculative_tokens=drafts) if drafts else None,
    )


def test_scalars_go_by_their_engine_arguments_names():
    read = read_configuration(config(drafts=3))
    renamed = {"dtype": "float16", "kv_cache_dtype": "fp8", "scheduling_policy": "fcfs", "num_speculative_tokens": 3}
    others = {"seed": 1, "backend": "FLASH_ATTN", "scheduler": "Scheduler", "speculation": True, "largest_graph": 24}
    assert (renamed | others).items() <= read.scalars.items()
    assert "hf_config" not in read.scalars
    assert (read.max_model_len, read.max_num_batched_tokens, read.max_num_seqs, read.block_size) == (1024, 256, 6, 16)
    assert (read.compilation_mode, read.drafts, read.enable_prefix_caching) == (3, 3, False)


def test_lora_is_on_where_vllm_has_a_configuration_for_it():
    adapted = config()
    adapted.lora_config = Fake(max_loras=2)
    scalars = [read_configuration(each).scalars for each in (config(), adapted)]
    assert [(each["enable_lora"], each.get("max_loras")) for each in scalars] == [(False, None), (True, 2)]


def seeing(images):
    limits = Fake(get_limit_per_prompt={"image": images}.get)
    return model(is_multimodal_model=True, hf_config=Fake(vision_config={}), multimodal_config=limits)


@pytest.mark.parametrize(
    ("described", "tasks"),
    [
        (model(), ["text"]),
        (model(runner_type="pooling", architectures=["BertModel"]), ["pooling"]),
        (model(runner_type="pooling", architectures=["Qwen2ForRewardModel"]), []),
        (model(is_encoder_decoder=True, hf_config=Fake(model_type="whisper")), ["audio"]),
        (model(is_encoder_decoder=True, hf_config=Fake(model_type="bart")), []),
        (model(runner_type="pooling", architectures=["ColBERT"], _model_info=Fake(score_type="late-interaction")), []),
        (model(runner_type="pooling", architectures=[], _model_info=Fake(supports_multimodal_raw_input_only=True)), []),
        (model(_model_info=Fake(supports_transcription_only=True)), []),
        (model(runner_type="draft"), []),
        (model(is_multimodal_model=True), ["text"]),
        (seeing(images=1), ["text", "image"]),
        (seeing(images=0), ["text"]),
    ],
)
def test_what_a_model_can_be_asked_for(described, tasks):
    assert tasks_of(described) == tasks


def test_the_older_names_of_vllm_0_11():
    old = config(scheduler={"chunked_prefill_enabled": False}, level=0)
    del old.compilation_config.mode
    read = read_configuration(old)
    assert (read.compilation_mode, read.enable_chunked_prefill, read.scalars["enable_chunked_prefill"]) == (
        0,
        False,
        False,
    )


def test_a_scheduler_that_is_left_to_vllm_is_named_by_its_class():
    scheduler = {"scheduler_cls": None, "get_scheduler_cls": lambda: type("AsyncScheduler", (), {})}
    assert read_configuration(config(scheduler=scheduler)).scalars["scheduler"] == "AsyncScheduler"


@pytest.mark.parametrize(
    ("cache", "blocks"),
    [({}, None), ({"num_gpu_blocks_override": 20}, 20), ({"num_gpu_blocks": 9, "num_gpu_blocks_override": 20}, 9)],
)
def test_the_size_of_the_cache(cache, blocks):
    assert read_configuration(config(cache=cache)).cache_blocks == blocks


@pytest.mark.parametrize(("drafts", "decode_sizes"), [(0, [1, 2, 4]), (3, [4, 8, 24])])
def test_before_0_35_decodes_take_the_shared_sizes_that_whole_requests_fill(drafts, decode_sizes):
    assert read_configuration(config(drafts)).graphs == Graphs("FULL_AND_PIECEWISE", [1, 2, 4, 8, 24], decode_sizes)


@pytest.mark.parametrize(
    ("drafts", "most_tokens", "decode_sizes"),
    [(0, None, [1, 4, 6]), (3, None, [4, 16, 24]), (4, None, [5, 20]), (3, 12, [4, 12]), (3, 3, [])],
)
def test_from_0_35_a_decode_size_over_a_limit_is_captured_at_the_limit(drafts, most_tokens, decode_sizes):
    split = config(
        drafts,
        prefill_cudagraph_capture_token_sizes=[24, 8],
        decode_cudagraph_capture_request_sizes=[1, 4, 8, 16],
        max_decode_cudagraph_capture_tokens=most_tokens,
    )
    assert read_configuration(split).graphs == Graphs("FULL_AND_PIECEWISE", [8, 24], decode_sizes)


@pytest.mark.parametrize(
    ("module", "rocm", "name", "in_tree"),
    [
        ("vllm.platforms.cuda", False, "cuda", True),
        ("vllm.platforms.rocm", True, "rocm", True),
        ("vllm_acme", False, "cuda", False),
    ],
)
def test_the_active_platform(monkeypatch, module, rocm, name, in_tree):
    members = {"__module__": module, "device_type": "cuda", "is_rocm": lambda _: rocm, "is_cpu": lambda _: False}
    monkeypatch.setitem(sys.modules, "vllm.platforms", Fake(current_platform=type("Active", (), members)()))
    assert read_platform() == Platform(name, "Active", in_tree, is_cpu=False)
