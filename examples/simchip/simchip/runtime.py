"""Replaces torch's CUDA graphs with simchip's, so that vLLM's model runners use them. vLLM does the same for XPU."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterator
from typing import Any

import torch
from vllm.distributed.parallel_state import GraphCaptureContext, GroupCoordinator

from simchip import graph


def install() -> None:
    # Importing this module installs vLLM's CPU replacements for streams, events and pinned memory.
    importlib.import_module("vllm.v1.worker.cpu.shm")
    torch.cuda.CUDAGraph = graph.Graph
    torch.cuda.graph = graph.capture
    GroupCoordinator.graph_capture = _capture_context
    # `weak_ref_tensor` needs vLLM's CUDA library. It would save no memory here, as our graphs keep their buffers.
    importlib.import_module("vllm.utils.torch_utils").weak_ref_tensor = _same  # type: ignore[attr-defined]
    importlib.import_module("vllm.compilation.breakable_cudagraph").weak_ref_tensor = _same  # type: ignore[attr-defined]


@contextlib.contextmanager
def _capture_context(group: Any, context: Any = None) -> Iterator[Any]:
    """Replaces vLLM's `graph_capture`, which accepts only a CUDA or XPU communicator."""
    yield context or GraphCaptureContext(None)


def _same(tensor: Any) -> Any:
    return tensor
