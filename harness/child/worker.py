"""Reads back, inside each of vLLM's workers, what really runs there.

A vendor's worker may lack any of the attributes read here. Each reading is then null, never a guess.
"""

from __future__ import annotations

import dataclasses
import enum
import json
import os
import pkgutil
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .adapter import USER_EXTENSION

_Base: Any = pkgutil.resolve_name(os.environ[USER_EXTENSION]) if USER_EXTENSION in os.environ else object
_CONFIG_SECTIONS = (
    "model_config",
    "cache_config",
    "parallel_config",
    "scheduler_config",
    "load_config",
    "kernel_config",
    "observability_config",
    "attention_config",
)
_built: dict[str, int] = {}
_steps: Counter[str] = Counter()
_replays: Counter[str] = Counter()


class Extension(_Base):  # type: ignore[misc]
    """vLLM mixes this into its worker class, and `collective_rpc` calls it by name."""

    def matrix_watch(self) -> None:
        """Start counting steps and graph replays. Runs between the build and the first request."""
        _built.update(_attempt(_counters) or {})
        _attempt(_count_steps, self)
        _attempt(_count_replays)

    def matrix_read_back(self, folder: str | None) -> str:
        readings: dict[str, Callable[[Any], Any]] = {
            "platform": lambda _: platform(),
            "config": lambda worker: settings(worker.vllm_config),
            "backends": lambda worker: _backends(worker.model_runner),
            "drafter_backends": lambda worker: _drafter_backends(_drafter(worker)),
            "proposer": lambda worker: type(_drafter(worker)).__name__,
            "flash_attn_version": _flash_attn_version,
            "counters": lambda _: _built or None,
            "compiled": _compiled,
            "steps": lambda _: dict(_steps) or None,
            "replays": lambda _: dict(_replays) or None,
        }
        text = json.dumps({name: _attempt(read, self) for name, read in readings.items()})
        if folder:  # Under data parallelism vLLM returns only the first engine's answers.
            Path(folder, f"worker-{os.getpid()}.json").write_text(text)
        return text


def _attempt(read: Callable[..., Any], *args: Any) -> Any:
    try:
        return read(*args)
    except Exception:
        return None


def platform() -> dict[str, Any]:
    from vllm.platforms import current_platform

    return {
        "name": "rocm" if current_platform.is_rocm() else current_platform.device_type,
        "class": type(current_platform).__name__,
        "in_tree": type(current_platform).__module__.startswith("vllm."),
    }


def settings(config: Any) -> dict[str, Any]:
    """Every scalar of a `VllmConfig` that an engine argument sets, under the argument's name."""
    values: dict[str, Any] = {}
    for section in _CONFIG_SECTIONS:
        for name, value in getattr(getattr(config, section, None), "__dict__", {}).items():
            if isinstance(value, enum.Enum):
                values.setdefault(name, value.name)
            elif value is None or isinstance(value, (bool, int, float, str)):
                values.setdefault(name, value)
    compilation, scheduler, speculative = config.compilation_config, config.scheduler_config, config.speculative_config
    mode = getattr(compilation, "mode" if hasattr(compilation, "mode") else "level")
    scheduler_class = scheduler.scheduler_cls or _attempt(scheduler.get_scheduler_cls)
    values.update(
        cudagraph_mode=getattr(getattr(compilation, "cudagraph_mode", None), "name", None),
        compilation_mode=None if mode is None else int(mode),
        largest_graph=max(compilation.cudagraph_capture_sizes or [0]),
        dtype=str(config.model_config.dtype).replace("torch.", ""),
        kv_cache_dtype=config.cache_config.cache_dtype,
        enable_chunked_prefill=getattr(scheduler, "chunked_prefill_enabled", scheduler.enable_chunked_prefill),
        scheduling_policy=scheduler.policy,
        scheduler=getattr(scheduler_class, "__name__", None) or str(scheduler_class).rpartition(".")[2],
        speculation=speculative.method if speculative else "none",
        num_speculative_tokens=speculative.num_speculative_tokens if speculative else 0,
    )
    return values


def _names(groups: Any) -> list[str]:
    """The backends of a list, or of lists, of attention groups."""
    flat = [group for item in groups for group in (item if isinstance(item, list) else [item])]
    return sorted({_backend_name(group.backend) for group in flat})


def _backend_name(backend: Any) -> str:
    """The name that would request this class. `get_name()` is not that: a vendor's subclass keeps its parent's."""
    registry = sys.modules.get("vllm.v1.attention.backends.registry")
    for member in getattr(registry, "AttentionBackendEnum", ()):
        if member.name != "CUSTOM" and _attempt(member.get_path) == f"{backend.__module__}.{backend.__name__}":
            return str(member.name)
    if any(base.__module__.split(".")[0] not in ("vllm", "abc", "typing", "builtins") for base in backend.__mro__):
        return str(backend.__name__).upper()
    return str(backend.get_name()).replace("_VLLM_V1", "")


def _backends(runner: Any) -> list[str] | None:
    return _names(runner.attn_groups) or None


def _drafter(worker: Any) -> Any:
    runner = worker.model_runner
    drafter = getattr(runner, "drafter", None) or getattr(runner, "speculator", None)
    if drafter is None:
        raise LookupError
    return drafter


def _drafter_backends(drafter: Any) -> list[str] | None:
    if groups := getattr(drafter, "draft_attn_groups", None) or getattr(drafter, "attn_groups", None):
        return _names(groups)
    layers = drafter.vllm_config.compilation_config.static_forward_context
    return sorted({_backend_name(layers[name].get_attn_backend()) for name in drafter.attn_layer_names}) or None


def _flash_attn_version(worker: Any) -> int | None:
    layers = worker.vllm_config.compilation_config.static_forward_context.values()
    versions = {getattr(getattr(layer, "impl", None), "vllm_flash_attn_version", None) for layer in layers} - {None}
    return versions.pop() if len(versions) == 1 else None


def _counters() -> dict[str, int]:
    """Taken before the first request, since asking for logprobs compiles a function of the sampler."""
    from vllm.compilation.counter import compilation_counter

    counters: dict[str, int] = dataclasses.asdict(compilation_counter)
    if dynamo := sys.modules.get("torch._dynamo.utils"):
        counters["fx_graph_cache_hits"] = dynamo.counters["inductor"]["fxgraph_cache_hit"]
        counters["dynamo_graphs"] = dynamo.counters["stats"]["unique_graphs"]
    return counters


def _compiled(worker: Any) -> bool:
    """Whether any part of the model runs compiled. A model that vLLM cannot compile runs eagerly, whatever the mode."""
    from torch._dynamo.eval_frame import OptimizedModule
    from torch._dynamo.utils import counters

    traced = counters["stats"]["unique_graphs"] > 0
    for module in worker.model_runner.get_model().modules():
        own = vars(module)
        wrapped = own.get("do_not_compile") is False or own.get("_compiled_call_impl") is not None
        if own.get("aot_compiled_fn") is not None or (traced and (wrapped or isinstance(module, OptimizedModule))):
            return True
    return False


def _count_steps(worker: Any) -> None:
    runner = worker.model_runner
    execute = runner.execute_model
    speculative = worker.vllm_config.speculative_config
    decode = 1 + (speculative.num_speculative_tokens if speculative else 0)

    def counting(*args: Any, **kwargs: Any) -> Any:
        scheduled = args[0] if args else kwargs.get("scheduler_output")
        sizes = list(getattr(scheduled, "num_scheduled_tokens", {}).values())
        if sizes and not kwargs.get("dummy_run"):
            _steps["steps"] += 1
            _steps["mixed_steps"] += min(sizes) <= decode < max(sizes)
            _steps["largest_batch"] = max(_steps["largest_batch"], len(sizes))
        return execute(*args, **kwargs)

    runner.execute_model = counting


def _count_replays() -> None:
    """Count calls of the graph class's `replay`. Vendors name that class alike: `torch.npu.NPUGraph`."""
    import torch
    from vllm import forward_context
    from vllm.platforms import current_platform

    kind = current_platform.device_type
    graph = getattr(getattr(torch, kind), f"{kind.upper()}Graph")
    replay = graph.replay

    def counting(*args: Any, **kwargs: Any) -> Any:
        mode = getattr(getattr(forward_context, "_forward_context", None), "cudagraph_runtime_mode", None)
        _replays["piecewise" if getattr(mode, "name", None) == "PIECEWISE" else "full"] += 1
        return replay(*args, **kwargs)

    graph.replay = counting
    _replays.update(full=0, piecewise=0)
