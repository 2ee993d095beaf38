"""Faults of any size, planted in a Llama that real vLLM runs eagerly in this process, and taken out again."""

import contextlib

SIZES = {
    "logits_shrink_by": [0.08, 0.04, 0.02, 0.01],
    "all_attention_shrinks_by": [0.08, 0.04, 0.02, 0.01],
    "one_mlp_shrinks_by": [0.4, 0.2, 0.1, 0.05],
    "products_lose_bits": [7, 6, 5, 4, 3],
}


def logits_shrink_by(model, share):
    return [model.logits_processor], lambda output: output * (1 - share)


def all_attention_shrinks_by(model, share):
    return [layer.self_attn for layer in model.model.layers], lambda output: output * (1 - share)


def one_mlp_shrinks_by(model, share):
    return [model.model.layers[len(model.model.layers) // 2].mlp], lambda output: output * (1 - share)


def products_lose_bits(model, bits):
    """Attention and the MLP cut off the last bits of a 16-bit result."""
    import torch

    modules = [module for layer in model.model.layers for module in (layer.self_attn, layer.mlp)]
    return modules, lambda output: (output.view(torch.int16) & -(2**bits)).view(output.dtype)


@contextlib.contextmanager
def planted(llm, name, size):
    (model,) = llm.apply_model(lambda model: model)
    modules, spoil = globals()[name](model, size)
    with contextlib.ExitStack() as hooks:
        for module in modules:
            hooks.enter_context(module.register_forward_hook(lambda module, inputs, output: spoil(output)))
        yield
