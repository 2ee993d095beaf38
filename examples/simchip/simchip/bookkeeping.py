"""Replaces the Triton kernels with which vLLM's V2 model runner prepares the inputs of each step.

In Triton's interpreter they would take most of a step's time. These versions in plain torch are short because simchip
has no sliding windows and no context parallelism.
"""

from __future__ import annotations

from typing import Any

import torch
from vllm.v1.worker.gpu import model_runner
from vllm.v1.worker.gpu.block_table import BlockTables

NO_SLOT = -1


def install() -> None:
    BlockTables.gather_block_tables = gather_block_tables
    BlockTables.compute_slot_mappings = compute_slot_mappings
    model_runner.prepare_pos_seq_lens = prepare_positions


def gather_block_tables(
    tables: Any,
    requests: torch.Tensor,
    num_reqs_padded: int,
    out: tuple[torch.Tensor, ...] | None = None,
    *args: Any,
    **kwargs: Any,
) -> tuple[torch.Tensor, ...]:
    """Copy each request's blocks to its row of the batch. The rows that pad a graph get the null block."""
    targets = out or tuple(tables.input_block_tables)
    for table, target in zip(tables.block_tables, targets, strict=True):
        target.zero_()
        target[: len(requests)] = table.gpu[requests.long()]
    return tuple(target[:num_reqs_padded] for target in targets)


def compute_slot_mappings(
    tables: Any,
    requests: torch.Tensor,
    query_start_loc: torch.Tensor,
    positions: torch.Tensor,
    num_tokens_padded: int,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """Compute the slot in the KV cache to which each new token is written."""
    slots = tables.slot_mappings if out is None else out
    owners = requests.long()[_rows(query_start_loc, len(requests))]
    places = positions[: len(owners)]
    slots.fill_(NO_SLOT)
    for group, (table, block_size) in enumerate(zip(tables.block_tables, tables.block_sizes, strict=True)):
        found = table.gpu[owners, places // block_size] * block_size + places % block_size
        # A drafter marks a request that it leaves out with a negative index.
        slots[group, : len(owners)] = found.where(owners >= 0, NO_SLOT)
    return slots[:, :num_tokens_padded]


def prepare_positions(
    requests: torch.Tensor,
    query_start_loc: torch.Tensor,
    num_computed_tokens: torch.Tensor,
    positions: torch.Tensor,
    seq_lens: torch.Tensor,
) -> None:
    """Fill in the position of each new token, and the sequence length of each request."""
    count = len(requests)
    computed = num_computed_tokens[requests.long()]
    seq_lens[:count] = computed + query_start_loc[: count + 1].diff()
    seq_lens[count:] = 0
    rows = _rows(query_start_loc, count)
    positions[: len(rows)] = computed[rows] + torch.arange(len(rows)) - query_start_loc[rows]


def _rows(query_start_loc: torch.Tensor, count: int) -> torch.Tensor:
    """For each token of the batch, the row of its request."""
    return torch.repeat_interleave(query_start_loc[: count + 1].diff().long())
