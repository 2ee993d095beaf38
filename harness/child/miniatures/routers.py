"""Makes a miniature (a small model with random weights) pick the same experts in every data type.

A router scores all experts for a token, and the best few get the token. With random weights two scores are often
nearly equal. Rounding then picks another expert, and a healthy engine gives very different output.

So a few dimensions of the hidden state are reserved. Only the embedding writes to them, and the routers read only them.
Their values in a token's embedding are called its code. The choice of experts then depends on the token alone, and each
token gets a code for which no two experts are nearly tied.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterable
from typing import Any

from ..exceptions import NoMiniature

CODE_DIMENSIONS = 16
MARGIN = 0.04
"""The least distance between a chosen score and one that is not chosen, in standard deviations of the scores."""
SCALES = (1, 0.6, 1.6)
"""A norm scales the code by a factor that depends on earlier tokens. Each of these must give the same choice."""
ROUNDS = 100
_ROUTER = re.compile(r"(.*?)\.(?:router|gate)(?:\.(?:gate|layer|classifier|wg|proj))?\.weight")


def routers_of(model: Any) -> dict[Any, Any]:
    """For each layer of experts, its module and its router's weight."""
    found = {}
    for name, weight in model.named_parameters():
        if (match := _ROUTER.fullmatch(name)) and hasattr(model.get_submodule(match[1]), "experts"):
            found[model.get_submodule(match[1])] = weight
    return found


def make_decisive(model: Any, run: Callable[[], Any], projections: Iterable[Any], norms: dict[str, int]) -> None:
    """`run` makes one forward pass. `projections` are the weights that add to the hidden state.

    `norms` has the offset of each norm's weight, which is 1 if it multiplies by `1 + weight` as Gemma's does.
    """
    import torch

    generator = torch.Generator().manual_seed(0)
    embedding = model.get_input_embeddings().weight
    tokens, hidden = embedding.shape
    reserved = torch.arange(CODE_DIMENSIONS) * (hidden // CODE_DIMENSIONS)
    for weight in projections:
        weight.index_fill_(weight.shape.index(hidden), reserved, 0)
    for name, offset in norms.items():
        if (weight := model.get_parameter(name)).shape == (hidden,):
            weight[reserved] = 1.0 - offset
            if (bias := getattr(model.get_submodule(name.removesuffix(".weight")), "bias", None)) is not None:
                bias[reserved] = 0

    def draw_codes() -> Any:
        return torch.randn(tokens, CODE_DIMENSIONS, generator=generator).bfloat16().float()

    # A power of two scales a code without rounding it.
    size = 2.0 ** float(embedding.std().log2().round())
    codes = draw_codes()
    embedding[:, reserved] = size * codes
    layers = routers_of(model)
    sizes = _input_sizes(layers, run, reserved)
    for layer, weight in layers.items():
        rows = torch.randn(len(weight), CODE_DIMENSIONS, generator=generator) / (sizes[layer] * CODE_DIMENSIONS**0.5)
        weight.zero_()
        # A layer norm subtracts the same number from every dimension. Rows that sum to zero ignore that.
        weight[:, reserved] = (rows - rows.mean(1, keepdim=True)).bfloat16().float()

    def margins_of(candidates: Any) -> Any:
        inputs = torch.zeros(1, len(candidates), hidden)
        inputs[0][:, reserved] = candidates
        return torch.stack([_margins(layer, inputs * sizes[layer]) for layer in layers]).amin(0)

    margins = margins_of(codes)
    for _ in range(ROUNDS):
        if not len(close := (margins < MARGIN).nonzero()[:, 0]):
            break
        candidates = draw_codes()[close]
        new_margins = margins_of(candidates)
        is_better = new_margins > margins[close]
        codes[close[is_better]], margins[close[is_better]] = candidates[is_better], new_margins[is_better]
    if margins.min() < MARGIN / 4:
        raise NoMiniature("for some tokens its router stays nearly tied, so rounding would look like a fault")
    embedding[:, reserved] = size * codes


def _input_sizes(layers: Iterable[Any], run: Callable[[], Any], reserved: Any) -> dict[Any, float]:
    """The standard deviation that a code has when it reaches each layer of experts."""
    sizes = {}

    def measure(layer: Any, inputs: Any) -> None:
        sizes[layer] = float(f"{inputs[0][..., reserved].std():.2g}")

    with contextlib.ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(measure))
        run()
    return sizes


def _margins(layer: Any, inputs: Any) -> Any:
    """For each token, how close the layer's closest choice is. It is negative if the choice depends on the scale."""
    import torch

    by_scale = [_choices(layer, inputs * scale) for scale in SCALES]
    margins = []
    for choices in by_scale:
        for (scores, _), (_, chosen) in zip(choices, by_scale[0]):
            others = scores.scatter(1, chosen, -torch.inf)
            spread = scores[scores.isfinite()].std()
            margins.append((scores.gather(1, chosen).amin(1) - others.amax(1)) / spread)
    return torch.stack(margins).nan_to_num(-1).amin(0)


def _choices(layer: Any, inputs: Any) -> list[tuple[Any, Any]]:
    """The scores and the chosen indices of each `topk` in the layer's router. Some choose groups of experts first."""
    import torch

    choices = []

    class Watching(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = function(*args, **(kwargs or {}))
            if function in (torch.topk, torch.Tensor.topk) and args[0].ndim == 2:
                choices.append((args[0].clone(), result[1]))
            return result

    def stop(*_: Any) -> None:
        raise StopIteration  # The experts themselves take long, and are not needed.

    with layer.experts.register_forward_pre_hook(stop), Watching(), contextlib.suppress(StopIteration):
        layer(inputs)
    return choices
