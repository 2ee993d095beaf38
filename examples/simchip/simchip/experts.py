"""A mixture of experts in plain torch. vLLM leaves both the routing and the experts to an out-of-tree platform."""

from __future__ import annotations

import inspect
from typing import Any

import torch
from vllm.model_executor.layers.fused_moe import layer as moe_layer
from vllm.model_executor.layers.fused_moe.router.cpu_router import CPURouter
from vllm.model_executor.layers.fused_moe.unquantized_fused_moe_method import UnquantizedFusedMoEMethod


class Experts(UnquantizedFusedMoEMethod):  # type: ignore[misc]
    is_monolithic = False
    """The router is a step of its own, before this method."""

    def apply(
        self, layer: Any, x: torch.Tensor, topk_weights: torch.Tensor, topk_ids: torch.Tensor, *args: Any, **kwargs: Any
    ) -> torch.Tensor:
        """Every expert gets every token, mostly with a weight of zero. So no shape depends on the routing."""
        if layer.activation.value != "silu" or layer.apply_router_weight_on_input:
            raise NotImplementedError("simchip's experts have only SiLU, with the router's weights on their output")
        weights = x.new_zeros(len(x), layer.global_num_experts).scatter(1, topk_ids.long(), topk_weights.to(x.dtype))
        if layer.expert_map is not None:  # With expert parallelism, this rank has only some of the experts.
            weights = weights[:, layer.expert_map[: layer.global_num_experts] >= 0]
        gate, up = (x @ layer.w13_weight.mT).chunk(2, dim=-1)
        outputs = (torch.nn.functional.silu(gate) * up) @ layer.w2_weight.mT
        return (outputs * weights.T[:, :, None]).sum(0)


def install() -> None:
    UnquantizedFusedMoEMethod.register_oot(Experts)
    moe_layer.create_fused_moe_router = _router


def _router(**options: Any) -> Any:
    """vLLM's router for CPUs is plain torch, and the others need CUDA."""
    known = inspect.signature(CPURouter).parameters
    return CPURouter(**{name: value for name, value in options.items() if name in known})
