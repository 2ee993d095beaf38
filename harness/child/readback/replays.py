"""Hears every replay of a device's graphs, whoever holds the graph. It needs torch, and no vLLM."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .optional import optional

_HEARD = "_matrix_heard"


def listen(device_type: str, on_replay: Callable[[], None]) -> bool:
    """Wrap `replay` in the graph classes. Returns whether one of them is known to be this device's.

    Call it before any capture: vLLM's breakable graphs keep each graph's bound method
    (vllm/compilation/breakable_cudagraph.py), and would never see a later wrapper.
    """
    import torch

    # Vendors name their class alike: `torch.npu.NPUGraph`.
    own = optional(lambda: getattr(getattr(torch, device_type), f"{device_type.upper()}Graph"))
    # vLLM's runners make only this class, so a vendor that uses them puts its own under this name.
    cudas = torch.cuda.CUDAGraph
    replaced = not cudas.__module__.startswith("torch.cuda")
    classes = [graph for graph in (own, cudas if replaced else None) if graph is not None]
    wrapped = [optional(_wrap, graph, on_replay) for graph in classes]
    return bool(wrapped) and all(wrapped)


def _wrap(graph: Any, on_replay: Callable[[], None]) -> bool:
    """Raises for a compiled class that cannot be changed."""
    replay = graph.replay
    if getattr(replay, _HEARD, False):
        return True

    @functools.wraps(replay)
    def heard(*args: Any, **kwargs: Any) -> Any:
        on_replay()
        return replay(*args, **kwargs)

    setattr(heard, _HEARD, True)
    graph.replay = heard
    return True
