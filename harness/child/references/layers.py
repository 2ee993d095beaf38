"""Compares the output of each module of an engine's model with the reference's, for one request.

The reference is the same model in Transformers, in float32. `question.rounding` has the engine's dtypes, whose rounding
the reference imitates in a second run. A step is one recorded forward pass of the engine.

`child.readback.layers` records the engine's outputs, and defines which modules are compared.
"""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

from ..protocol.reference import LayerError, LayerErrors, LayerQuestion
from ..readback.layers import hook_parts
from .language import Scorer


def errors(scorer: Scorer, question: LayerQuestion) -> LayerErrors:
    """The errors of each module that both models have, with the error that rounding alone would cause there."""
    import torch

    steps = [step for file in sorted(Path(question.folder).iterdir()) for step in torch.load(file)]
    exact = _module_outputs(scorer, question, contextlib.nullcontext())
    rounded = _module_outputs(scorer, question, scorer.rounded_like(question.rounding)) if question.rounding else exact
    found = []
    for name, expected in exact.items():
        if by_position := _errors_by_position(steps, name, expected, question.tokens):
            # `emulate_rounding` rounds a norm's output only when the next matrix product reads it. So round it here.
            stored = rounded[name].to(getattr(torch, question.rounding.dtype)) if question.rounding else expected
            found.append(LayerError(name, sorted(by_position.items()), float(_relative_errors(stored, expected).max())))
    return LayerErrors(found)


def _module_outputs(scorer: Scorer, question: LayerQuestion, rounded: Any) -> dict[str, Any]:
    """Run the reference within the context `rounded`. Returns each module's output, in the order in which they ran."""
    import torch

    parts: dict[str, Any] = {}
    with contextlib.ExitStack() as stack:
        stack.enter_context(scorer.changed_by(question.adapter))
        for hook in hook_parts(scorer.model, parts.__setitem__):
            stack.enter_context(hook)
        with rounded:
            scorer.model.base_model(torch.tensor([question.tokens]), use_cache=False)
    return parts


def _errors_by_position(steps: list[Any], name: str, expected: Any, tokens: list[int]) -> dict[int, float]:
    """The error of the module `name` at each position of the request.

    A recorded row has only its token and its position, and not its request. If rows of several requests match in both,
    the smallest error is used.
    """
    found: dict[int, float] = {}
    for step in steps:
        output, positions = step["parts"].get(name), step["positions"]
        if output is None or tuple(output.shape) != (len(positions), expected.shape[1]):
            continue
        for row, position in enumerate(positions):
            if position < len(tokens) and (step["tokens"] is None or step["tokens"][row] == tokens[position]):
                distance = float(_relative_errors(output[row].float(), expected[position]))
                found[position] = min(distance, found.get(position, distance))
    return found


def _relative_errors(rows: Any, expected: Any) -> Any:
    """The distance of each row from the expected row, divided by the expected row's norm.

    An error that is not finite becomes the largest float.
    """
    return (
        ((rows - expected).norm(dim=-1) / expected.norm(dim=-1).clamp(min=1e-6)).nan_to_num(float("inf")).nan_to_num()
    )
