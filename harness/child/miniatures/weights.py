"""Draws a miniature's weights, so that a fault in any part of the model changes its output.

The usual initialisation hides faults. Its weights are so small that attention is nearly uniform and the layers add
little to the embedding. Its norms are all ones and its biases all zeros, so a kernel that ignores them is still right.

The residual stream is the sum of the embedding and the outputs of all layers. An output projection is the last matrix
of an attention layer, an MLP or an expert, which adds to that sum.
"""

from __future__ import annotations

import contextlib
import re
import zlib
from collections.abc import Callable
from typing import Any

from . import routers

NORM_SIZE = 1.4
"""The typical size of a norm's weights. Attention scores then have its square as their standard deviation."""
LOGIT_DEVIATION = 4
"""With this standard deviation of the logits, the next token is about as certain as in a trained model."""
_OUTPUT_PROJECTION = re.compile(r"\.\d+\..*\b(o_proj|out_proj|down_proj|output_linear|w2)(_bias|\.bias|\.weight)?$")


def set_weights(model: Any, run: Callable[[], Any], unlikely_tokens: list[int]) -> None:
    """Fill the model in place. `run` calls it on a sample input, and returns its output."""
    offsets = {}
    for name, weight in model.state_dict(keep_vars=True).items():
        if is_norm(name, weight):
            # Gemma's norms multiply by 1 + weight, and begin as zeros. All others begin as ones.
            offsets[name] = 1 - round(float(weight.mean()))
        weight.copy_(_drawn(name, weight, model) - offsets.get(name, 0))
    _scale_queries(model, offsets)
    # Logits near zero are never among the best, so the model writes only printable text.
    if output_layer := model.get_output_embeddings():
        output_layer.weight[unlikely_tokens] *= 0.1
    projections = {name: each for name, each in model.named_parameters() if _OUTPUT_PROJECTION.search(name)}
    _scale_embedding(model, run)
    last_norm = _calibrate(model, run, projections, offsets)
    if routers.routers_of(model):
        norms = {name: offset for name, offset in offsets.items() if name != last_norm}
        routers.make_decisive(model, run, projections.values(), norms)
    if output_layer:
        # A cap on the logits makes them grow less than the norm does, so this is done twice.
        for _ in range(2):
            gain = _gain(run().logits, LOGIT_DEVIATION)
            if last_norm:
                _scale_norm(model, last_norm, offsets, gain)
            else:  # OLMo's norms have no weights.
                output_layer.weight *= gain


def is_norm(name: str, weight: Any) -> bool:
    return weight.ndim <= 2 and bool(re.search(r"(norm|\bln)[^.]*(\.\d+)?\.weight$", name, re.IGNORECASE))


def _drawn(name: str, weight: Any, model: Any) -> Any:
    import torch

    generator = torch.Generator().manual_seed(zlib.crc32(name.encode()))
    normal, uniform = torch.randn(weight.shape, generator=generator), torch.rand(weight.shape, generator=generator)
    if not weight.is_floating_point():
        return weight
    if is_norm(name, weight):
        # With only positive weights, a model with tied embeddings would always predict its input token again.
        # Norms of queries and keys keep theirs positive, as trained ones are.
        return NORM_SIZE * (0.5 + uniform) * (normal.sign() if weight.shape[-1] >= 256 else 1)
    # These two make a recurrent layer remember some tens of tokens.
    if name.endswith("A_log"):
        return -2.5 * uniform
    if name.endswith(("dt_bias", "dt_proj.bias")):
        return -2 - 1.5 * uniform
    if name.endswith(("correction_bias", "expert_bias")):
        return 0.01 * normal
    if name.endswith("sinks"):
        return 2 + normal
    if name.endswith("bias"):
        return 0.2 * normal
    if weight.ndim < 2:
        return weight * (0.75 + 0.5 * uniform)
    owner = model.get_submodule(name.rpartition(".")[0])
    if isinstance(owner, torch.nn.Embedding):
        return normal / (1 if "pos" in name or "wpe" in name else weight.shape[1] ** 0.5)
    return normal / _inputs_of(owner, weight, model.config.get_text_config().hidden_size) ** 0.5


def _inputs_of(owner: Any, weight: Any, hidden_size: int) -> int:
    """How many inputs each output of this weight is a sum of."""
    kind = type(owner).__name__
    if kind == "Conv1D":  # GPT-2's linear layer has its weight transposed.
        return int(weight.shape[0])
    # Some experts are transposed too. Their input is the residual stream, or else `_calibrate` corrects their size.
    return hidden_size if "Experts" in kind else int(weight[0].numel())


def _scale_queries(model: Any, offsets: dict[str, int]) -> None:
    """Undo an unusual scaling of the attention scores, as Granite has. Training would do the same."""
    for name, module in model.named_modules():
        size = getattr(module, "qk_head_dim", None) or getattr(module, "head_dim", None)
        if not (size and isinstance(getattr(module, "scaling", None), float)):
            continue
        gain = round(1 / (module.scaling * size**0.5), 3)
        if f"{name}.q_norm.weight" in offsets:
            _scale_norm(model, f"{name}.q_norm.weight", offsets, gain)
        elif projection := getattr(module, "q_proj", None) or getattr(module, "q_b_proj", None):
            projection.weight *= gain


def _scale_norm(model: Any, name: str, offsets: dict[str, int], gain: float) -> None:
    model.get_parameter(name).add_(offsets[name]).mul_(gain).sub_(offsets[name])
    if (bias := getattr(model.get_submodule(name.removesuffix(".weight")), "bias", None)) is not None:
        bias *= gain


def _gain(values: Any, wanted: float = 1) -> float:
    """The factor that gives the values this typical size. It is rounded, so that every machine gets the same."""
    return float(f"{wanted / float(values.square().mean().sqrt()):.2g}")


def _scale_embedding(model: Any, run: Callable[[], Any]) -> None:
    """Give the first layer's input a size of 1. Some architectures multiply the embedding by a large constant."""
    import torch

    inputs = []

    def keep_input(module: Any, args: Any, kwargs: Any) -> None:
        inputs.append([*args, *kwargs.values()][0])

    layers = next(each for each in model.get_decoder().modules() if isinstance(each, torch.nn.ModuleList))
    with layers[0].register_forward_pre_hook(keep_input, with_kwargs=True):
        run()
    model.get_input_embeddings().weight *= _gain(inputs[0])


def _calibrate(model: Any, run: Callable[[], Any], projections: dict[str, Any], offsets: dict[str, int]) -> str:
    """Give the output of each projection a size of 1. Returns the name of the norm that runs last."""
    ran: list[str] = []

    def rescale(weights: list[Any]) -> Callable[..., Any]:
        def hook(module: Any, inputs: Any, output: Any) -> Any:
            gain = _gain(output)
            for weight in weights:
                weight *= gain
            return output * gain

        return hook

    by_module: dict[str, list[Any]] = {}
    for name, weight in projections.items():
        # One expert may get no token of the sample, so all of a layer's experts are scaled together.
        owner = name.partition(".experts.")[0] + ".experts" if ".experts." in name else name.rpartition(".")[0]
        by_module.setdefault(owner, []).append(weight)
    with contextlib.ExitStack() as hooks:
        for owner, weights in by_module.items():
            hooks.enter_context(model.get_submodule(owner).register_forward_hook(rescale(weights)))
        for name in offsets:
            norm = model.get_submodule(name.removesuffix(".weight"))
            hooks.enter_context(norm.register_forward_hook(lambda *_, name=name: ran.append(name)))
        run()
    return ran[-1] if ran else ""
