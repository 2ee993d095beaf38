"""Faults planted in the parts of real vLLM that only some architectures have, for the harness's own tests.

With this folder on `PYTHONPATH`, vLLM loads it as a general plugin. A case chooses its fault with
`additional_config: {fault: NAME}`. The variable `PLANTED_FAULTS_OFF` takes every fault away.
"""

import functools
import os
from types import SimpleNamespace

state = SimpleNamespace(fault=None)


def active(name):
    return state.fault == name and not os.environ.get("PLANTED_FAULTS_OFF")


def wrap(owner, name):
    def decorate(wrapper):
        original = getattr(owner, name)
        setattr(owner, name, functools.wraps(original)(lambda *args, **kwargs: wrapper(original, *args, **kwargs)))

    return decorate


def register():
    from vllm import ModelRegistry
    from vllm.v1.worker.worker_base import WorkerWrapperBase

    if os.environ.get("PLANTED_OWN_MODELS"):  # As a vendor's plugin does, for the tests of `init --discover`.
        for name in ("Qwen3ForCausalLM", "AcmeForCausalLM"):
            ModelRegistry.register_model(name, "acme_models:AcmeForCausalLM")

    @wrap(WorkerWrapperBase, "init_device")
    def init_device(original, wrapper):
        state.fault = wrapper.vllm_config.additional_config.get("fault")
        for plant in (in_routing, in_shared_experts, in_windows, in_rope, in_recurrent_state, in_scales):
            plant()
        return original(wrapper)


def in_routing():
    from vllm.model_executor.layers.fused_moe.router import cpu_router

    @wrap(cpu_router.CPURouter, "__init__")
    def __init__(original, router, *args, **kwargs):
        original(router, *args, **kwargs)
        router.renormalize = router.renormalize and not active("unnormalised_routing")

    @wrap(cpu_router.CPURouter, "_compute_routing")
    def _compute_routing(original, *args, **kwargs):
        weights, ids = original(*args, **kwargs)
        # These are not the two that the harness swaps in the reference.
        return weights, (ids + 3 * (ids == 2) - 3 * (ids == 5)).to(ids.dtype) if active("swapped_experts") else ids


def in_shared_experts():
    from vllm.model_executor.model_loader.base_loader import BaseModelLoader

    @wrap(BaseModelLoader, "load_model")
    def load_model(original, *args, **kwargs):
        model = original(*args, **kwargs)
        for name, module in model.named_modules():
            if active("dropped_shared_expert") and name.endswith(("shared_expert", "shared_experts", "shared_mlp")):
                module.register_forward_hook(lambda module, inputs, output: None if output is None else output * 0)
        return model


def in_windows():
    from vllm.v1.attention.backends.cpu_attn import CPUAttentionBackendImpl

    @wrap(CPUAttentionBackendImpl, "__init__")
    def __init__(original, attention, *args, **kwargs):
        original(attention, *args, **kwargs)
        if active("window_off_by_one") and attention.sliding_window > 0:
            attention.sliding_window -= 1


def in_rope():
    from vllm.model_executor.layers.rotary_embedding.base import RotaryEmbedding
    from vllm.model_executor.layers.rotary_embedding.deepseek_scaling_rope import DeepseekScalingRotaryEmbedding
    from vllm.model_executor.layers.rotary_embedding.llama3_rope import Llama3RotaryEmbedding

    for scaled in (Llama3RotaryEmbedding, DeepseekScalingRotaryEmbedding):

        @wrap(scaled, "_compute_inv_freq")
        def _compute_inv_freq(original, rope, argument):
            if active("ignored_rope_scaling"):
                return RotaryEmbedding._compute_inv_freq(rope, rope.base)
            return original(rope, argument)


def in_recurrent_state():
    from vllm.v1.attention.backends.mamba_attn import BaseMambaAttentionMetadataBuilder

    @wrap(BaseMambaAttentionMetadataBuilder, "_compute_common_metadata")
    def _compute_common_metadata(original, *args, **kwargs):
        metadata = original(*args, **kwargs)
        if active("state_lost_between_chunks") and metadata.has_initial_states_p is not None:
            metadata.has_initial_states_p.zero_()
        return metadata


def in_scales():
    """Each output's scale is applied to the input with that number. Scales by group are read in the wrong order."""
    from vllm.model_executor.layers.quantization.compressed_tensors.compressed_tensors import (
        CompressedTensorsLinearMethod,
    )

    @wrap(CompressedTensorsLinearMethod, "process_weights_after_loading")
    def process_weights_after_loading(original, method, layer):
        scale = layer.weight_scale.data
        if active("scale_on_the_wrong_axis") and scale.shape[1] > 1:
            scale.copy_(scale.t().reshape(scale.shape).clone())
        elif active("scale_on_the_wrong_axis"):
            by_input = scale[:, 0].repeat(8)[: layer.input_size] / scale.mean()
            layer.register_forward_pre_hook(lambda layer, inputs: (inputs[0] * by_input.to(inputs[0].dtype),))
            scale.fill_(scale.mean())
        original(method, layer)
