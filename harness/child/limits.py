"""Chooses the sizes of an engine whose case (one test of a matrix) does not set them.

A pass speaks only for the sizes that were tested. So an accelerator gets sizes that production would use, and a
platform that computes on the host gets small ones, which it can reach in seconds. `kwargs` is the arguments for
`vllm.LLM`, and `config` is the `VllmConfig` that vLLM resolved from them.
"""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from typing import Any

from .protocol.engine import Platform
from .protocol.wire import Arguments
from .readback.configuration import tasks_of
from .readback.optional import optional
from .vllm_compat import CPU_CACHE_BYTES, tokens_per_decode


@dataclass(frozen=True)
class Size:
    context: int
    step_tokens: int
    requests: int
    graph_requests: tuple[int, ...]
    """The numbers of decoding requests for which graphs are captured. The largest batches have none."""


SMALL = Size(context=1024, step_tokens=256, requests=16, graph_requests=(1, 2, 4, 8))
PRODUCTION = Size(context=8192, step_tokens=2048, requests=128, graph_requests=(1, 2, 4, 8, 32, 96))
IMAGE_CONTEXT = 4096
"""The least `max_model_len` for a model that takes images. One image can need a few thousand tokens."""
TOKENS_PER_REQUEST = 128
"""A cache on the host has room for so many tokens of each request of a full batch, besides one whole context."""
_CACHE_SIZES = ("num_gpu_blocks_override", "kv_cache_memory_bytes")


class Limits:
    """The limits that the harness adds to one case's arguments."""

    def __init__(self, kwargs: Arguments, platform: Platform) -> None:
        self._kwargs = dict(kwargs)
        sets_cache = any(name in kwargs for name in _CACHE_SIZES)
        is_on_the_host = platform.name == "cpu"
        # A cache whose size the case sets may be too small for a long context.
        self.size = SMALL if is_on_the_host or any(map(kwargs.get, _CACHE_SIZES)) else PRODUCTION
        self._limits_cache = is_on_the_host and not sets_cache and "VLLM_CPU_KVCACHE_SPACE" not in os.environ

    def at_first(self) -> dict[str, int]:
        """The limits to try before anything is known about the model."""
        return self._for_context(self.size.context)

    def refined(self, limits: dict[str, int], config: Any) -> dict[str, int]:
        """The limits that suit the model. One that is not in `limits` has been refused, and does not come back."""
        context = config.model_config.max_model_len
        if limits.get("max_model_len", IMAGE_CONTEXT) < IMAGE_CONTEXT and "image" in tasks_of(config.model_config):
            return limits | {"max_model_len": IMAGE_CONTEXT}
        scaled = self._for_context(context)
        refined = limits | {name: scaled[name] for name in limits.keys() & {"max_num_batched_tokens", "max_num_seqs"}}
        if self._limits_cache:
            self._limits_cache = False
            refined |= optional(_small_cache, config) or {}
        return refined

    def _for_context(self, context: int) -> dict[str, int]:
        kwargs = self._kwargs
        # A prompt must be able to take several steps, and a full batch of decodes must leave room for a prefill.
        step_tokens = min(self.size.step_tokens, max(SMALL.step_tokens, context // 4))
        own_step_tokens = kwargs.get("max_num_batched_tokens")
        decodes = (own_step_tokens if isinstance(own_step_tokens, int) else step_tokens) // tokens_per_decode(kwargs)
        requests = min(self.size.requests, max(SMALL.requests, decodes // 2))
        limits = {"max_model_len": context, "max_num_batched_tokens": step_tokens, "max_num_seqs": requests}
        if kwargs.get("enable_chunked_prefill") is False:
            del limits["max_num_batched_tokens"]
        return {name: value for name, value in limits.items() if name not in kwargs}


def _small_cache(config: Any) -> dict[str, int]:
    """A number of blocks that a few long requests can fill, if the cache would otherwise be larger."""
    model, cache, parallel = config.model_config, config.cache_config, config.parallel_config
    # A platform with a scheduler of its own, such as IBM's Spyre, has its own rules for the cache.
    scheduler = config.scheduler_config.scheduler_cls or "vllm."
    is_vllms = getattr(scheduler, "__module__", scheduler).startswith("vllm.")
    if "text" not in tasks_of(model) or not is_vllms or cache.num_gpu_blocks_override:
        return {}
    context, block, layers = model.max_model_len, cache.block_size, model.get_num_layers(parallel)
    tokens = context + max(2 * context, config.scheduler_config.max_num_seqs * max(block, TOKENS_PER_REQUEST))
    # Each kind of layer takes blocks of its own. So may a draft model, and a state-space layer for each draft token.
    is_uniform = not getattr(model, "is_hybrid", False) and len(set(_layer_types(model))) < 2
    drafts = config.speculative_config.num_speculative_tokens if config.speculative_config else 0
    groups = (1 if is_uniform else layers) * (1 if is_uniform and not model.has_inner_state else 1 + drafts)
    token_bytes = 2 * layers * model.get_num_kv_heads(parallel) * model.get_head_size() * model.dtype.itemsize
    if groups * tokens * token_bytes >= CPU_CACHE_BYTES:
        return {}
    return {"num_gpu_blocks_override": groups * math.ceil(tokens / block) + 1}  # vLLM keeps one block back.


def _layer_types(model: Any) -> list[str]:
    return list(getattr(model.hf_text_config, "layer_types", None) or ())
