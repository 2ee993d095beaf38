"""Plain torch in place of the Triton kernels that matter: the interpreter walks a vocabulary block by block."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from vllm.triton_utils import HAS_TRITON


def install() -> None:
    if HAS_TRITON:
        from vllm.v1.worker.gpu.sample import logprob, sampler

        from simchip import bookkeeping

        bookkeeping.install()
        logprob.compute_token_logprobs = token_logprobs
        logprob._ranks_kernel = _Ranks()
        sampler.gumbel_sample = functools.partial(sample, sampler.gumbel_sample)
    else:
        # vLLM's CPU builds turn Triton off, and so use the V1 runner, which has this one kernel in its way.
        from vllm.v1.worker.block_table import BlockTable

        BlockTable.compute_slot_mapping = compute_slot_mapping


def token_logprobs(logits: torch.Tensor, token_ids: torch.Tensor) -> torch.Tensor:
    return logits.float().log_softmax(dim=-1).gather(-1, token_ids.long())


class _Ranks:
    """Launched as a Triton kernel is: `kernel[grid](...)`."""

    def __getitem__(self, grid: object) -> Callable[..., None]:
        return self.launch

    def launch(
        self, ranks: torch.Tensor, logits: torch.Tensor, stride: int, tokens: torch.Tensor, *args: Any, **kwargs: Any
    ) -> None:
        ranks.copy_((logits >= logits.gather(-1, tokens.long()[:, None])).sum(dim=-1))


def sample(
    draw: Callable[..., torch.Tensor],
    logits: torch.Tensor,
    requests: torch.Tensor,
    temperatures: torch.Tensor,
    *args: Any,
    **kwargs: Any,
) -> torch.Tensor:
    """A greedy batch needs no noise. Any other gets vLLM's own `draw`, so that its seeds mean what they should."""
    if temperatures[requests.long()].any():
        return draw(logits, requests, temperatures, *args, **kwargs)
    return logits.argmax(dim=-1)


def compute_slot_mapping(table: Any, num_reqs: int, query_start_loc: torch.Tensor, positions: torch.Tensor) -> None:
    """Where in the cache each new token goes. The rows that pad a graph get no slot."""
    rows = torch.repeat_interleave(query_start_loc[: num_reqs + 1].diff().long())
    blocks = table.block_table.gpu[rows, positions // table.block_size]
    table.slot_mapping.gpu.fill_(-1)
    table.slot_mapping.gpu[: len(positions)] = blocks * table.block_size + positions % table.block_size
