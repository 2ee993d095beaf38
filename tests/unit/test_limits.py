"""The sizes that an engine gets if its case does not set them."""

from types import SimpleNamespace as Fake

import pytest

from harness.child.limits import Limits
from harness.child.protocol.engine import Platform
from tests.unit.builders import IN_TREE, VENDOR

CPU = Platform("cpu", "CpuPlatform", in_tree=True, is_cpu=True)
NAMES = ("max_model_len", "max_num_batched_tokens", "max_num_seqs", "num_gpu_blocks_override")


def resolved(arguments, layers=2, scheduler=None, layer_types=None, images=False):
    """As much of a `VllmConfig` as the limits read. A token takes 768 bytes in each layer."""
    model = Fake(
        max_model_len=arguments.get("max_model_len", 2048),
        runner_type="generate",
        is_encoder_decoder=False,
        is_multimodal_model=images,
        has_inner_state=False,
        hf_config=Fake(vision_config=None),
        hf_text_config=Fake(layer_types=layer_types),
        multimodal_config=Fake(get_limit_per_prompt=lambda kind: 1),
        dtype=Fake(itemsize=2),
        get_num_layers=lambda parallel: layers,
        get_num_kv_heads=lambda parallel: 3,
        get_head_size=lambda: 64,
    )
    return Fake(
        model_config=model,
        cache_config=Fake(block_size=128, num_gpu_blocks_override=arguments.get("num_gpu_blocks_override")),
        scheduler_config=Fake(scheduler_cls=scheduler, max_num_seqs=arguments["max_num_seqs"]),
        parallel_config=None,
        speculative_config=None,
    )


def settled(platform, kwargs=None, refused=(), **model):
    """The sizes with which the engine is built, after the retries that `construct` makes."""
    chooser = Limits(kwargs or {}, platform)
    limits = {name: value for name, value in chooser.at_first().items() if name not in refused}
    while (refined := chooser.refined(limits, resolved((kwargs or {}) | limits, **model))) != limits:
        limits = refined
    return tuple(((kwargs or {}) | limits).get(name) for name in NAMES)


@pytest.mark.parametrize("platform", [IN_TREE, VENDOR])
def test_an_accelerator_gets_the_sizes_of_production(platform):
    assert settled(platform) == (8192, 2048, 128, None)
    assert Limits({}, platform).size.graph_requests[-1] < 128  # The largest batches must also run without a graph.


@pytest.mark.parametrize(
    ("kwargs", "refused", "sizes"),
    [
        ({}, ["max_model_len"], (None, 512, 128, None)),  # The model's own context is shorter.
        ({"max_model_len": 288}, [], (288, 256, 128, None)),
        ({"max_num_batched_tokens": 64}, [], (8192, 64, 32, None)),
        ({"max_num_seqs": 4}, [], (8192, 2048, 4, None)),
        ({"max_model_len": 1024, "speculative_config": {"num_speculative_tokens": 3}}, [], (1024, 256, 32, None)),
        ({"enable_chunked_prefill": False}, [], (8192, None, 128, None)),
        ({"num_gpu_blocks_override": 80}, [], (1024, 256, 16, 80)),
    ],
)
def test_the_other_sizes_fit_those_that_the_case_or_the_model_has(kwargs, refused, sizes):
    assert settled(IN_TREE, kwargs, refused) == sizes


@pytest.mark.parametrize(
    ("kwargs", "model", "sizes"),
    [
        ({}, {}, (1024, 256, 16, 25)),
        ({"max_num_seqs": 256}, {}, (1024, 256, 256, 265)),
        ({}, {"layer_types": ["sliding", "full"]}, (1024, 256, 16, 49)),
        ({}, {"images": True}, (4096, 256, 16, 97)),
        ({}, {"layers": 200}, (1024, 256, 16, None)),  # The cache is no larger than that anyway.
        ({}, {"scheduler": "vendor.Scheduler"}, (1024, 256, 16, None)),
        ({"kv_cache_memory_bytes": 2**30}, {}, (1024, 256, 16, None)),
    ],
)
def test_the_host_stays_small_with_a_cache_that_is_quick_to_fill(kwargs, model, sizes, monkeypatch):
    monkeypatch.delenv("VLLM_CPU_KVCACHE_SPACE", raising=False)
    assert settled(CPU, kwargs, **model) == sizes
