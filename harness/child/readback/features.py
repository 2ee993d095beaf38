"""Finds which optional features a worker really has in use, from the objects that it has built.

Each feature goes by the name of the engine argument that switches it on. A feature that is not found may still be
on, because a vendor may implement it with other objects. The report then says that the setting is unverified, and does
not claim that vLLM ignored it. A check that raises counts as not found (`optional` returns None).
"""

from __future__ import annotations

import pkgutil
import sys
from collections.abc import Callable
from typing import Any

from .model import group_size, model_of
from .optional import optional


def in_use(worker: Any) -> list[str]:
    """Return the names of the engine arguments whose features can be seen in this worker."""
    tests: dict[str, Callable[[Any], bool]] = {
        "quantization": _has_quantised_weights,
        "enable_expert_parallel": _splits_experts,
        "cpu_offload_gb": _offloads_weights,
        "cpu_offload_params": _offloads_weights,
        "offload_group_size": _prefetches_offloaded_layers,
        "offload_params": _prefetches_offloaded_layers,
        "offload_backend": _offloads_with_configured_backend,
        "decode_context_parallel_size": _has_decode_context_group,
        "prefill_context_parallel_size": _has_prefill_context_group,
        "async_scheduling": _has_async_scheduler,
        "model_impl": _has_configured_implementation,
    }
    return [name for name, test in tests.items() if optional(test, worker)]


def _has_quantised_weights(worker: Any) -> bool:
    """Whether some layer computes with a quantisation method. A method that only scales the KV cache is ignored."""
    methods = (getattr(layer, "quant_method", None) for layer in model_of(worker).modules())
    base_class_names = (
        " ".join(base.__name__ for base in type(method).__mro__) for method in methods if method is not None
    )
    return any("Unquantized" not in names and "KVCache" not in names for names in base_class_names)


def _splits_experts(worker: Any) -> bool:
    """With a single rank, vLLM keeps `enable_expert_parallel` in its configuration and builds layers without it."""
    return any(getattr(layer, "use_ep", False) for layer in model_of(worker).modules())


def _offloads_weights(worker: Any) -> bool:
    """Whether vLLM counts some weights as offloaded, and those lie in the host's memory while others do not."""
    # vLLM 0.11 has no offloader, and counts the bytes in a global variable.
    legacy_bytes = getattr(sys.modules.get("vllm.model_executor.models.utils"), "_CPU_OFFLOAD_BYTES", 0)
    is_counted = bool(legacy_bytes or getattr(_offloader(), "cpu_offload_bytes", 0))
    return is_counted and set(map(_lies_on_the_host, model_of(worker).parameters())) == {True, False}


def _lies_on_the_host(weight: Any) -> bool:
    # With unified addressing, a tensor in the host's memory says that it is on the device. vLLM marks those.
    marks = ("_vllm_is_uva_offloaded", "_vllm_offloaded_cpu_data")
    return bool(weight.device.type == "cpu") or any(hasattr(weight, mark) for mark in marks)


def _prefetches_offloaded_layers(worker: Any) -> bool:
    return bool(getattr(_offloader(), "total_offloaded_bytes", 0))


def _offloads_with_configured_backend(worker: Any) -> bool:
    tests = {"uva": _offloads_weights, "prefetch": _prefetches_offloaded_layers}
    return tests[worker.vllm_config.offload_config.offload_backend](worker)


def _offloader() -> Any:
    return sys.modules["vllm.model_executor.offloader"].get_offloader()


def _has_decode_context_group(worker: Any) -> bool:
    return bool(group_size("get_dcp_group") == worker.vllm_config.parallel_config.decode_context_parallel_size)


def _has_prefill_context_group(worker: Any) -> bool:
    return bool(group_size("get_pcp_group") == worker.vllm_config.parallel_config.prefill_context_parallel_size)


def _has_async_scheduler(worker: Any) -> bool:
    """A platform may bring a scheduler that waits for each step, and leave `async_scheduling` switched on."""
    config = worker.vllm_config.scheduler_config
    if not config.async_scheduling:
        return False
    scheduler: Any = config.scheduler_cls or config.get_scheduler_cls()
    if isinstance(scheduler, str):
        scheduler = pkgutil.resolve_name(scheduler)
    return any(base.__name__ == "AsyncScheduler" for base in scheduler.__mro__)


def _has_configured_implementation(worker: Any) -> bool:
    """Whether the model's class is from vLLM's Transformers backend exactly when `model_impl` asks for that."""
    modules = [base.__module__ for base in type(model_of(worker)).__mro__]
    is_transformers = any(name.startswith("vllm.model_executor.models.transformers") for name in modules)
    return bool(worker.vllm_config.model_config.model_impl == ("transformers" if is_transformers else "vllm"))
