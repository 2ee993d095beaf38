"""Settings as the loaded model shows them. A platform may ignore one and leave the configuration as it was."""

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
    """Those that can be read."""
    readers: dict[str, Callable[[Any], Scalar]] = {
        "dtype": loaded_dtype,
        "kv_cache_dtype": loaded_cache_dtype,
        "quantization": loaded_quantization,
        "block_size": loaded_block_size,
        "tensor_parallel_size": lambda _: _group_size("get_tp_group"),
        "pipeline_parallel_size": lambda _: _group_size("get_pp_group"),
        "distributed_executor_backend": _executor,
    }
    readings = {name: optional(read, worker) for name, read in readers.items()}
    return {name: value for name, value in readings.items() if value is not None}


def compiled_by(worker: Any) -> Literal["vllm", "torch", "nothing"]:
    """A model that vLLM cannot compile runs eagerly, whatever the mode. A vendor may compile one unasked."""
    from torch._dynamo.eval_frame import OptimizedModule

    dynamo_ran = _dynamo_counters()["stats"]["unique_graphs"] > 0
    for module in model_of(worker).modules():
        own = vars(module)
        if own.get("aot_compiled_fn") is not None or (dynamo_ran and own.get("do_not_compile") is False):
            return "vllm"
        if dynamo_ran and (own.get("_compiled_call_impl") is not None or isinstance(module, OptimizedModule)):
            return "torch"
    return "nothing"


def held_bytes(worker: Any) -> int:
    """Tied weights, and the caches of several layers, may be views of one buffer."""
    layers = worker.vllm_config.compilation_config.static_forward_context.values()
    caches = [tensor for layer in layers for tensor in _tensors(getattr(layer, "kv_cache", []))]
    storages = [tensor.untyped_storage() for tensor in (*model_of(worker).parameters(), *caches)]
    return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())


def peak_bytes() -> int:
    """What torch's allocator took from the device. Where tensors are on the host, all that the process held."""
    import torch
    from vllm.platforms import current_platform

    if current_platform.device_type == "cpu":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return int(getattr(torch, current_platform.device_type).max_memory_reserved())


def counters() -> dict[str, int]:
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
    # Spyre's runner has only the attribute.
    return runner.get_model() if hasattr(runner, "get_model") else runner.model


def loaded_dtype(worker: Any) -> str:
    """The type of most of the weights that are not quantised. Norms and scales are often kept wider."""
    sizes: Counter[str] = Counter()
    for weight in model_of(worker).parameters():
        sizes[dtype_name(weight.dtype)] += weight.numel()
    return max((name for name in _COMPUTE_DTYPES if sizes[name]), key=sizes.__getitem__)


def loaded_cache_dtype(worker: Any) -> str | None:
    """A quantised cache is held as bytes, which show that it is one but not which."""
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
    """vLLM 0.11 keeps a list of caches, and Ascend a pair of keys and values."""
    if isinstance(cache, (list, tuple)):
        return [tensor for part in cache for tensor in _tensors(part)]
    return [cache]


def loaded_quantization(worker: Any) -> str | None:
    """Only that no layer is quantised can be told: the methods' classes do not carry the argument's value."""
    layers = [layer for layer in model_of(worker).modules() if getattr(layer, "quant_method", None) is not None]
    unquantised = [layer for layer in layers if "Unquantized" in type(layer.quant_method).__name__]
    return "none" if layers and len(unquantised) == len(layers) else None


def loaded_block_size(worker: Any) -> int:
    groups = worker.model_runner.kv_cache_config.kv_cache_groups
    # vLLM 0.35 moved it from the group's specification to the group. A hybrid model's groups differ, and give none.
    (size,) = {getattr(group, "kv_cache_spec", group).block_size for group in groups}
    return int(size)


def _group_size(getter: str) -> int:
    return int(getattr(sys.modules["vllm.distributed.parallel_state"], getter)().world_size)


def _executor(worker: Any) -> str:
    """A platform may put a class of its own there, or none of Ray behind the name. So `ray` needs a Ray actor."""
    from vllm.ray.lazy_utils import is_in_ray_actor

    chosen = worker.vllm_config.parallel_config.distributed_executor_backend
    if isinstance(chosen, str) and chosen != "ray":
        return chosen
    return "ray" if is_in_ray_actor() else getattr(chosen, "__name__", "not in Ray")
