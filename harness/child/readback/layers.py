"""Records the output of each part of each model layer, such as its attention or its MLP, at every step (forward pass).

Comparing these with the outputs of the same model in Transformers shows where wrong output begins. Torch's forward
hooks do not run inside a graph, so this works only on a model that runs eagerly.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

# Matches a direct child of a layer, such as `layers.3.mlp`, or the embedding or the final norm. The prefix is dropped
# because vLLM and Transformers spell it differently. Deeper modules are left out because their tensor layouts differ.
_PART = re.compile(r"(?:.*\.)?(\w+\.\d+\.\w+)|[^0-9]*\b(embed_tokens|wte|embed_in|norm|ln_f|final_layer_norm)")


def hook_parts(model: Any, keep: Callable[[str, Any], None]) -> list[Any]:
    """Register a forward hook on each part of the model, and return the hooks' handles.

    Each hook calls `keep` with the part's name and a copy of its output, which has one row for each token.
    """

    def on_output(name: str, module: Any, inputs: Any, output: Any) -> None:
        first = output[0] if isinstance(output, tuple) else output
        if getattr(first, "ndim", 0) > 1:
            keep(name, first.detach().flatten(0, -2).to("cpu", copy=True))

    parts = [(match, module) for name, module in model.named_modules() if (match := _PART.fullmatch(name))]
    return [module.register_forward_hook(functools.partial(on_output, match[1] or match[2])) for match, module in parts]


def trace(model: Any) -> list[dict[str, Any]]:
    """Start to record, and return a list that gains an entry with each step of the model.

    An entry has the step's `tokens`, their `positions`, and under `parts` the output of each part by name.
    """
    steps: list[dict[str, Any]] = []

    def on_step(module: Any, args: Any, kwargs: Any) -> None:
        model_inputs = dict(zip(("input_ids", "positions"), args), **kwargs)
        tokens, positions = model_inputs.get("input_ids"), model_inputs["positions"]
        # Some models have a row of positions for each dimension of an image.
        first = positions[0] if positions.ndim > 1 else positions
        steps.append({"tokens": None if tokens is None else tokens.tolist(), "positions": first.tolist(), "parts": {}})

    model.register_forward_pre_hook(on_step, with_kwargs=True)
    hook_parts(model, lambda name, rows: steps[-1]["parts"].update({name: rows}) if steps else None)
    return steps
