"""Holds the parts of an engine's layers against the reference's, for one request."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

from ..protocol.reference import LayerError, LayerErrors, LayerQuestion
from ..readback.layers import hook_parts
from .language import Scorer
from .rounding import emulate_rounding


def errors(scorer: Scorer, question: LayerQuestion) -> LayerErrors:
    import torch

    steps = [step for file in sorted(Path(question.folder).iterdir()) for step in torch.load(file)]
    exact = _parts(scorer, question, contextlib.nullcontext())
    rounded = _parts(scorer, question, emulate_rounding(question.rounding)) if question.rounding else exact
    found = []
    for name, true in exact.items():
        if by_position := _by_position(steps, name, true, question.tokens):
            # The emulation rounds a norm's output only as the next product takes it.
            stored = rounded[name].to(getattr(torch, question.rounding.dtype)) if question.rounding else true
            found.append(LayerError(name, sorted(by_position.items()), float(_distances(stored, true).max())))
    return LayerErrors(found)


def _parts(scorer: Scorer, question: LayerQuestion, rounded: Any) -> dict[str, Any]:
    """In the order in which they ran."""
    import torch

    parts: dict[str, Any] = {}
    with contextlib.ExitStack() as stack:
        stack.enter_context(scorer.adapted(question.adapter))
        for hook in hook_parts(scorer.model, parts.__setitem__):
            stack.enter_context(hook)
        with rounded:
            scorer.model.base_model(torch.tensor([question.tokens]), use_cache=False)
    return parts


def _by_position(steps: list[Any], name: str, true: Any, tokens: list[int]) -> dict[int, float]:
    """A row is known only by its token and position. Of several requests that agree in both, the nearest counts."""
    found: dict[int, float] = {}
    for step in steps:
        output, positions = step["parts"].get(name), step["positions"]
        if output is None or tuple(output.shape) != (len(positions), true.shape[1]):
            continue
        for row, position in enumerate(positions):
            if position < len(tokens) and (step["tokens"] is None or step["tokens"][row] == tokens[position]):
                distance = float(_distances(output[row].float(), true[position]))
                found[position] = min(distance, found.get(position, distance))
    return found


def _distances(rows: Any, true: Any) -> Any:
    """Each over the length of the true row. What is not finite is as far as a float can be."""
    return ((rows - true).norm(dim=-1) / true.norm(dim=-1).clamp(min=1e-6)).nan_to_num(float("inf")).nan_to_num()
