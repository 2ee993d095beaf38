"""Puts simchip's graphs where vLLM's runners look for CUDA's, as vLLM's own XPU runner does with Intel's."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterator
from typing import Any

import torch
from vllm.distributed.parallel_state import GraphCaptureContext, GroupCoordinator

from simchip import graph


def install() -> None:
    # vLLM's own stand-ins for streams, events and pinned memory.
    importlib.import_module("vllm.v1.worker.cpu.shm")
    torch.cuda.CUDAGraph = graph.Graph
    torch.cuda.graph = graph.capture
    GroupCoordinator.graph_capture = _capture_context
    # The operator behind this is in vLLM's CUDA library. Our graphs hold their buffers in any event.
    importlib.import_module("vllm.utils.torch_utils").weak_ref_tensor = _same  # type: ignore[attr-defined]
    importlib.import_module("vllm.compilation.breakable_cudagraph").weak_ref_tensor = _same  # type: ignore[attr-defined]


@contextlib.contextmanager
def _capture_context(group: Any, context: Any = None) -> Iterator[Any]:
    """vLLM's own insists on a CUDA or XPU communicator."""
    yield context or GraphCaptureContext(None)


def _same(tensor: Any) -> Any:
    return tensor
