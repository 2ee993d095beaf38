"""Reports every replay of a CUDA graph or a vendor's equivalent, by wrapping `replay` in torch's graph class.

That works whichever object holds the graph, vLLM's or a vendor's. This module needs torch, and does not import vLLM.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .optional import optional

_WRAPPED = "_matrix_wrapped"
"""The attribute that marks a `replay` method as wrapped already."""


def listen(device_type: str, on_replay: Callable[[], None]) -> bool:
    """Call `on_replay` at each replay of a graph. Return whether this device's graph class was found and wrapped.

    Call it before any capture: vllm/compilation/breakable_cudagraph.py stores each graph's bound `replay` method at
    capture, and would never call a wrapper that is installed later.
    """
    import torch

    # Vendors follow one pattern for the class's name, as in `torch.npu.NPUGraph`.
    vendor_graph = optional(lambda: getattr(getattr(torch, device_type), f"{device_type.upper()}Graph"))
    # vLLM's model runners create only `torch.cuda.CUDAGraph`, so a vendor that uses them replaces that class.
    cuda_graph = torch.cuda.CUDAGraph
    replaced = not cuda_graph.__module__.startswith("torch.cuda")
    classes = [graph for graph in (vendor_graph, cuda_graph if replaced else None) if graph is not None]
    wrapped = [optional(_wrap, graph, on_replay) for graph in classes]
    return bool(wrapped) and all(wrapped)


def _wrap(graph: Any, on_replay: Callable[[], None]) -> bool:
    """Wrap the class's `replay`, once. Raises for a class of a C extension, whose methods cannot be replaced."""
    replay = graph.replay
    if getattr(replay, _WRAPPED, False):
        return True

    @functools.wraps(replay)
    def reporting_replay(*args: Any, **kwargs: Any) -> Any:
        on_replay()
        return replay(*args, **kwargs)

    setattr(reporting_replay, _WRAPPED, True)
    graph.replay = reporting_replay
    return True
