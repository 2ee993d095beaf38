"""Paged attention in plain torch. Four backends share it, and each declares one of vLLM's levels of graph support."""

from __future__ import annotations

from typing import Any

import torch
from vllm.v1.attention.backend import AttentionBackend, AttentionCGSupport, AttentionImpl, AttentionMetadataBuilder
from vllm.v1.kv_cache_interface import KVCacheLayout


class Attention(AttentionImpl):  # type: ignore[misc]
    """Like a real device's kernel, this reads the lengths and block tables from their buffers each time that it runs.

    The KV cache has the shape (block, head, position in the block, 2 * head size). Each key is followed by its value.
    """

    def __init__(
        self,
        num_heads: int,
        head_size: int,
        scale: float,
        num_kv_heads: int,
        alibi_slopes: list[float] | None,
        sliding_window: int | None,
        kv_cache_dtype: str,
        logits_soft_cap: float | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if alibi_slopes or logits_soft_cap or kwargs.get("sinks") is not None:
            raise NotImplementedError("simchip's attention has no ALiBi, soft cap or sinks")
        self.window = sliding_window
        self.num_heads = num_heads
        self.head_size = head_size
        self.scale = scale
        self.num_kv_heads = num_kv_heads

    def do_kv_cache_update(
        self, layer: Any, key: torch.Tensor, value: torch.Tensor, kv_cache: torch.Tensor, slot_mapping: torch.Tensor
    ) -> None:
        block_size = kv_cache.shape[2]
        is_real = slot_mapping >= 0  # A row that only pads the batch has no slot.
        slots = slot_mapping[is_real]
        rows = torch.cat([key, value], dim=-1)[: len(slot_mapping)]
        kv_cache[slots // block_size, :, slots % block_size] = rows[is_real]

    def forward(
        self,
        layer: Any,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        kv_cache: torch.Tensor,
        metadata: Any,
        output: torch.Tensor,
        *args: Any,
        **kwargs: Any,
    ) -> torch.Tensor:
        output.zero_()
        if metadata is None:  # A profiling run, before there is a cache.
            return output
        starts = metadata.query_start_loc.tolist()
        for row, length in enumerate(metadata.seq_lens.tolist()):
            start, end = starts[row : row + 2]
            if end > start and length:
                output[start:end] = self.attend(query[start:end], kv_cache, metadata.block_table_tensor[row], length)
        return output

    def attend(self, query: torch.Tensor, kv_cache: torch.Tensor, blocks: torch.Tensor, length: int) -> torch.Tensor:
        """Attention for one request. Its sequence has `length` tokens, and `query` has the last of them."""
        block_size = kv_cache.shape[2]
        used_blocks = blocks[: -(-length // block_size)]
        cached = kv_cache[used_blocks].transpose(0, 1).flatten(1, 2)[None, :, :length]
        keys, values = cached.chunk(2, dim=-1)
        causal = torch.ones(len(query), length, dtype=torch.bool).tril(length - len(query))
        if self.window:
            causal = causal.triu(length - len(query) - self.window + 1)
        attended = torch.nn.functional.scaled_dot_product_attention(
            query.transpose(0, 1)[None], keys, values, causal, scale=self.scale, enable_gqa=True
        )
        return attended[0].transpose(0, 1)


class Builder(AttentionMetadataBuilder):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)

    def build(self, common_prefix_len: int, common_attn_metadata: Any, fast_build: bool = False) -> Any:
        # These tensors are the model runner's persistent buffers, so a captured graph sees their new contents.
        return common_attn_metadata


def _backend(name: str, support: Any) -> type:
    builder = type(f"{name}_Builder", (Builder,), {"_cudagraph_support": support})

    class Backend(AttentionBackend):  # type: ignore[misc]
        forward_includes_kv_cache_update = False

        @staticmethod
        def get_name() -> str:
            return name

        @staticmethod
        def get_impl_cls() -> type:
            return Attention

        @staticmethod
        def get_builder_cls() -> type:
            return builder

        @classmethod
        def supported_kv_cache_layouts(cls) -> tuple[Any, ...]:
            return (KVCacheLayout.LBHNC,)

    # vLLM finds a backend by its module and name.
    Backend.__name__ = Backend.__qualname__ = name
    return Backend


SIM_ALWAYS = _backend("SIM_ALWAYS", AttentionCGSupport.ALWAYS)
SIM_UNIFORM_BATCH = _backend("SIM_UNIFORM_BATCH", AttentionCGSupport.UNIFORM_BATCH)
SIM_SINGLE_TOKEN = _backend("SIM_SINGLE_TOKEN", AttentionCGSupport.UNIFORM_SINGLE_TOKEN_DECODE)
SIM_NEVER = _backend("SIM_NEVER", AttentionCGSupport.NEVER)
