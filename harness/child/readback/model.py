"""Reads settings from what a worker has built: its weights, its KV cache and its process groups.

The configuration is not enough, because a platform may ignore a setting and leave the configuration as it was.
A function here may raise if a vendor's worker lacks what it reads. Callers use `optional`, which then returns None.
"""

from __future__ import annotations

import dataclasses
import resource
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any, Literal

from ..protocol.wire import Scalar
from .configuration import dtype_name
from .optional import optional

_COMPUTE_DTYPES = ("float16", "bfloat16", "float32", "float64")


def loaded_settings(worker: Any) -> dict[str, Scalar]:
    """Return the settings that can be read, under the names of their engine arguments."""
    readers: dict[str, Callable[[Any], Scalar]] = {
        "dtype": loaded_dtype,
        "kv_cache_dtype": loaded_cache_dtype,
        "quantization": loaded_quantization,
        "block_size": loaded_block_size,
        "tensor_parallel_size": lambda _: group_size("get_tp_group"),
        "pipeline_parallel_size": lambda _: group_size("get_pp_group"),
        "distributed_executor_backend": _executor,
    }
    readings = {name: optional(read, worker) for name, read in readers.items()}
    return {name: value for name, value in readings.items() if value is not None}


def compiled_by(worker: Any) -> Literal["vllm", "torch", "nothing"]:
    """Return what compiled the model: vLLM's compiler, plain `torch.compile`, or nothing.

    The configured compilation mode does not show this. If vLLM cannot compile a model, it runs the model eagerly, and a
    vendor may compile in every mode.
    """
    from torch._dynamo.eval_frame import OptimizedModule

    dynamo_ran = _dynamo_counters()["stats"]["unique_graphs"] > 0
    for module in model_of(worker).modules():
        attrs = vars(module)
        if attrs.get("aot_compiled_fn") is not None or (dynamo_ran and attrs.get("do_not_compile") is False):
            return "vllm"
        if dynamo_ran and (attrs.get("_compiled_call_impl") is not None or isinstance(module, OptimizedModule)):
            return "torch"
    return "nothing"


def held_bytes(worker: Any) -> int:
    """Return the size of the weights and the KV cache.

    Each storage counts once, because tied weights and the caches of several layers may be views of one buffer.
    """
    layers = worker.vllm_config.compilation_config.static_forward_context.values()
    caches = [tensor for layer in layers for tensor in _tensors(getattr(layer, "kv_cache", []))]
    storages = [tensor.untyped_storage() for tensor in (*model_of(worker).parameters(), *caches)]
    return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())


def peak_bytes() -> int:
    """Return the most that torch's allocator has reserved on the device, or on the CPU the process's peak RSS."""
    import torch
    from vllm.platforms import current_platform

    if current_platform.device_type == "cpu":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return int(getattr(torch, current_platform.device_type).max_memory_reserved())


def counters() -> dict[str, int]:
    """Return vLLM's and Dynamo's counts of compilations, captured graphs and cache hits."""
    from vllm.compilation.counter import compilation_counter

    found: dict[str, int] = dataclasses.asdict(compilation_counter)
    if dynamo := optional(_dynamo_counters):
        found["fx_graph_cache_hits"] = dynamo["inductor"]["fxgraph_cache_hit"]
        found["dynamo_graphs"] = dynamo["stats"]["unique_graphs"]
    return found


def _dynamo_counters() -> Any:
    return sys.modules["torch._dynamo.utils"].counters


def model_of(worker: Any) -> Any:
    runner = worker.model_runner
    # Spyre's model runner has no `get_model`.
    return runner.get_model() if hasattr(runner, "get_model") else runner.model


def loaded_dtype(worker: Any) -> str:
    """Return the dtype of most of the unquantised weights. Norms and scales often have a wider one than the rest."""
    sizes: Counter[str] = Counter()
    for weight in model_of(worker).parameters():
        sizes[dtype_name(weight.dtype)] += weight.numel()
    return max((name for name in _COMPUTE_DTYPES if sizes[name]), key=sizes.__getitem__)


def loaded_cache_dtype(worker: Any) -> str | None:
    """Return the KV cache's dtype, as its tensors show it.

    A quantised cache is stored as bytes, which do not show its format. The configured format is returned for it.
    """
    configured: str = worker.vllm_config.cache_config.cache_dtype
    if configured == "auto":
        return configured
    layers = worker.vllm_config.compilation_config.static_forward_context.values()
    # A recurrent layer's state has no `kv_cache_dtype`, and keeps a type of its own.
    caches = [layer.kv_cache for layer in layers if hasattr(layer, "kv_cache_dtype")]
    held = {dtype_name(tensor.dtype) for cache in caches for tensor in _tensors(cache) if tensor.numel()}
    if held - set(_COMPUTE_DTYPES):
        return "quantised" if configured in _COMPUTE_DTYPES else configured
    return "+".join(sorted(held)) or None


def _tensors(cache: Any) -> list[Any]:
    """Flatten a layer's cache. vLLM 0.11 keeps a list of tensors, and vllm-ascend a pair for keys and values."""
    if isinstance(cache, (list, tuple)):
        return [tensor for part in cache for tensor in _tensors(part)]
    return [cache]


def loaded_quantization(worker: Any) -> str | None:
    """Return `none` if no layer is quantised, and otherwise None.

    A quantised layer does not say which value of `quantization` made it. `features.py` reports that one exists.
    """
    layers = [layer for layer in model_of(worker).modules() if getattr(layer, "quant_method", None) is not None]
    unquantised = [layer for layer in layers if "Unquantized" in type(layer.quant_method).__name__]
    return "none" if layers and len(unquantised) == len(layers) else None


def quantisation_methods(worker: Any) -> dict[str, str] | None:
    """Return the method that each class of layer computes with, or None if the model is not meant to be quantised."""
    if not worker.vllm_config.model_config.quantization:
        return None
    found: dict[str, set[str]] = {}
    for layer in model_of(worker).modules():
        # compressed-tensors has one method for all linear layers, whose `scheme` says what it does.
        if (method := getattr(layer, "scheme", None) or getattr(layer, "quant_method", None)) is not None:
            found.setdefault(type(layer).__name__, set()).add(type(method).__name__)
    return {layer: "+".join(sorted(methods)) for layer, methods in sorted(found.items())}


def loaded_block_size(worker: Any) -> int:
    groups = worker.model_runner.kv_cache_config.kv_cache_groups
    # vLLM 0.35 has the size on the group, and earlier releases on its `kv_cache_spec`.
    # The groups of a hybrid model may differ. This then raises, and the size stays unknown.
    (size,) = {getattr(group, "kv_cache_spec", group).block_size for group in groups}
    return int(size)


def group_size(getter: str) -> int:
    """Return the size of the process group that this function of `vllm.distributed.parallel_state` gives."""
    return int(getattr(sys.modules["vllm.distributed.parallel_state"], getter)().world_size)


def _executor(worker: Any) -> str:
    """Return the name of the distributed executor.

    A platform may replace the name `ray` with a class of its own, or keep the name and not use Ray. So the answer is
    `ray` only if this worker runs in a Ray actor.
    """
    from vllm.ray.lazy_utils import is_in_ray_actor

    chosen = worker.vllm_config.parallel_config.distributed_executor_backend
    if isinstance(chosen, str) and chosen != "ray":
        return chosen
    return "ray" if is_in_ray_actor() else getattr(chosen, "__name__", "not in Ray")
