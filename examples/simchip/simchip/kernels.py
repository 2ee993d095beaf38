"""Replaces the Triton kernels of vLLM that are too slow in Triton's interpreter, or cannot run, with plain torch."""

from __future__ import annotations

from typing import Any

import torch
from vllm.triton_utils import HAS_TRITON


def install() -> None:
    if HAS_TRITON:
        from simchip import bookkeeping, sampling

        bookkeeping.install()
        sampling.install()
    else:
        # vLLM's CPU builds turn Triton off and use the V1 model runner, which needs only this one Triton kernel.
        from vllm.v1.worker.block_table import BlockTable

        BlockTable.compute_slot_mapping = compute_slot_mapping


def compute_slot_mapping(table: Any, num_reqs: int, query_start_loc: torch.Tensor, positions: torch.Tensor) -> None:
    """Compute the slot in the KV cache for each new token. The rows that only pad a graph get the slot -1."""
    rows = torch.repeat_interleave(query_start_loc[: num_reqs + 1].diff().long())
    blocks = table.block_table.gpu[rows, positions // table.block_size]
    table.slot_mapping.gpu.fill_(-1)
    table.slot_mapping.gpu[: len(positions)] = blocks * table.block_size + positions % table.block_size
