"""Spoils one part of a model in Transformers, to find out whether a fault in that part would show in the output.

A model with random weights may give nearly the same output whatever its experts, its window or its norms do. Right
output from an engine then proves nothing about those. A trained model needs no such proof.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

from ..miniatures.routers import routers_of
from ..miniatures.weights import is_norm
from ..workload_api.prose import PROSE

NORMS = "a norm's weights"
CHUNK_TOKENS = 16
"""A spoilt recurrent layer forgets its state after this many tokens."""
_WINDOWS = ("sliding_window", "sliding_window_size", "attention_chunk_size")
_NO_WINDOW = 1 << 20


def parts_to_prove(model: Any, tokenizer: Any) -> list[str]:
    """The parts that this model has. It is empty for a trained model: one that predicts prose better than chance."""
    import torch

    if model.config.is_encoder_decoder:
        return []
    ids = torch.tensor(tokenizer.encode(PROSE[:200]))
    logits = model(ids[None], use_cache=False).logits[0]
    if torch.nn.functional.cross_entropy(logits[:-1], ids[1:]) < 0.8 * math.log(logits.shape[-1]):
        return []
    return [part for part, changes in _CHANGES.items() if any(True for _ in changes(model))]


@contextlib.contextmanager
def spoilt(model: Any, part: str) -> Iterator[None]:
    """A context within which this part of the model is wrong."""
    with contextlib.ExitStack() as undo:
        for owner, attribute, value in list(_CHANGES[part](model)):
            undo.callback(setattr, owner, attribute, getattr(owner, attribute))
            setattr(owner, attribute, value)
        yield


# Each of the following functions yields the changes that spoil one part: an object, an attribute, and its new value.
Changes = Iterator[tuple[Any, str, Any]]


def _reverse_the_first_norm(model: Any) -> Changes:
    norms = [weight for name, weight in model.get_decoder().named_parameters() if is_norm(name, weight)]
    for weight in norms[:1]:
        yield weight, "data", weight.flip(-1)


def _swap_two_experts(model: Any) -> Changes:
    for weight in routers_of(model).values():
        yield weight, "data", weight[[1, 0, *range(2, len(weight))]]


def _ignore_the_window(model: Any) -> Changes:
    decoder = model.get_decoder()
    for owner in (decoder.config, *decoder.modules()):
        yield from ((owner, name, _NO_WINDOW) for name in _WINDOWS if vars(owner).get(name))


def _halve_the_rope(model: Any) -> Changes:
    for name, frequencies in model.get_decoder().named_buffers():
        if name.endswith("inv_freq"):
            yield frequencies, "data", frequencies / 2


def _forget_the_state(model: Any) -> Changes:
    """Every kind of recurrent layer begins with a convolution over the last few tokens."""
    import torch

    def in_chunks(forward: Callable[..., Any]) -> Callable[..., Any]:
        def run(hidden_states: Any, *_: Any, **__: Any) -> Any:
            return torch.cat([forward(chunk) for chunk in hidden_states.split(CHUNK_TOKENS, 1)], 1)

        return run

    for module in model.get_decoder().modules():
        if any(isinstance(child, torch.nn.Conv1d) for child in module.children()):
            yield module, "forward", in_chunks(module.forward)


_CHANGES: dict[str, Callable[[Any], Changes]] = {
    NORMS: _reverse_the_first_norm,
    "the routing to experts": _swap_two_experts,
    "the sliding window": _ignore_the_window,
    "the rotary embedding": _halve_the_rope,
    "the state between chunks": _forget_the_state,
}
