"""Replaces the Triton kernels of the V2 model runner's sampler, which are slow or fail in Triton's interpreter."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from vllm.v1.sample.ops import topk_topp_sampler
from vllm.v1.worker.gpu.sample import logprob, sampler, states


def install() -> None:
    logprob.compute_token_logprobs = token_logprobs
    logprob._ranks_kernel = _Ranks()
    states.apply_temperature = apply_temperature
    states.apply_min_p = apply_min_p
    # vLLM 0.35 needs this one. Later releases use torch by themselves on a device that the kernel is not made for.
    topk_topp_sampler.apply_top_k_top_p_triton = apply_top_k_top_p
    sampler.gumbel_sample = draw
    # vLLM then gives this function the batches that it would give to FlashInfer on CUDA.
    sampler.flashinfer_sampler_supported = lambda *args, **kwargs: True
    sampler.flashinfer_sample = fused_draw


def token_logprobs(logits: torch.Tensor, token_ids: torch.Tensor) -> torch.Tensor:
    return logits.float().log_softmax(dim=-1).gather(-1, token_ids.long())


class _Ranks:
    """Computes the rank of each sampled token. vLLM calls it like a Triton kernel, as `kernel[grid](...)`."""

    def __getitem__(self, grid: object) -> Callable[..., None]:
        return self.launch

    def launch(
        self, ranks: torch.Tensor, logits: torch.Tensor, stride: int, tokens: torch.Tensor, *args: Any, **kwargs: Any
    ) -> None:
        ranks.copy_((logits >= logits.gather(-1, tokens.long()[:, None])).sum(dim=-1))


def apply_temperature(logits: torch.Tensor, requests: torch.Tensor, temperatures: torch.Tensor) -> None:
    own = temperatures[requests.long(), None]
    logits /= own.where(own > 0, 1)


def apply_min_p(logits: torch.Tensor, requests: torch.Tensor, min_p: torch.Tensor) -> None:
    least = logits.amax(dim=-1, keepdim=True) + min_p[requests.long(), None].log()
    logits.masked_fill_(logits < least, -torch.inf)


def apply_top_k_top_p(logits: torch.Tensor, k: Any, p: Any, **kwargs: Any) -> torch.Tensor:
    return topk_topp_sampler.apply_top_k_top_p_pytorch(logits, k, p, allow_cpu_sync=True)


def draw(
    logits: torch.Tensor,
    requests: torch.Tensor,
    temperatures: torch.Tensor,
    seeds: torch.Tensor,
    positions: torch.Tensor,
    **kwargs: Any,
) -> torch.Tensor:
    """Sample one token for each row of `logits`, to which the temperatures have already been applied.

    As in vLLM's kernel, the random numbers depend only on the request's seed and the token's position.
    """
    tokens = logits.argmax(dim=-1)
    for row, request in enumerate(requests.tolist()):
        if temperatures[request]:
            generator = torch.Generator().manual_seed(hash((int(seeds[request]), int(positions[row]))))
            tokens[row] = logits[row].softmax(dim=-1).multinomial(1, generator=generator)
    return tokens


def fused_draw(logits: torch.Tensor, k: Any, p: Any, *args: Any, **kwargs: Any) -> torch.Tensor:
    """Apply top-k and top-p and sample in one call, with one random number for each row, as fused kernels do."""
    totals = apply_top_k_top_p(logits, k, p).double().softmax(dim=-1).cumsum(dim=-1)
    points = torch.rand(len(logits), 1, dtype=torch.float64) * totals[:, -1:]
    return torch.searchsorted(totals, points, right=True).squeeze(1)
