"""The attention backends of the model and of its drafter."""

from __future__ import annotations

import sys
from typing import Any

from .optional import optional


def of_model(worker: Any) -> list[str] | None:
    return _names(worker.model_runner.attn_groups) or None


def drafter_of(worker: Any) -> Any:
    """The V1 runner calls it a drafter, and the V2 runner a speculator. Raises if there is none."""
    runner = worker.model_runner
    drafter = getattr(runner, "drafter", None) or getattr(runner, "speculator", None)
    if drafter is None:
        raise LookupError("this runner has no drafter")
    return drafter


def of_drafter(worker: Any) -> list[str] | None:
    drafter = drafter_of(worker)
    if groups := getattr(drafter, "draft_attn_groups", None) or getattr(drafter, "attn_groups", None):
        return _names(groups)
    layers = drafter.vllm_config.compilation_config.static_forward_context
    return sorted({name_of(layers[name].get_attn_backend()) for name in drafter.attn_layer_names}) or None


def flash_attn_version(worker: Any) -> int | None:
    layers = worker.vllm_config.compilation_config.static_forward_context.values()
    versions = {getattr(getattr(layer, "impl", None), "vllm_flash_attn_version", None) for layer in layers} - {None}
    return versions.pop() if len(versions) == 1 else None


def _names(groups: Any) -> list[str]:
    """The backends of a list, or of lists, of attention groups."""
    flat = [group for item in groups for group in (item if isinstance(item, list) else [item])]
    return sorted({name_of(group.backend) for group in flat})


def name_of(backend: Any) -> str:
    """The name that would request this class. `get_name()` is not that: a vendor's subclass keeps its parent's."""
    registry = sys.modules.get("vllm.v1.attention.backends.registry")
    for member in getattr(registry, "AttentionBackendEnum", ()):
        if member.name != "CUSTOM" and optional(member.get_path) == f"{backend.__module__}.{backend.__name__}":
            return str(member.name)
    if any(base.__module__.split(".")[0] not in ("vllm", "abc", "typing", "builtins") for base in backend.__mro__):
        return str(backend.__name__).upper()
    return str(backend.get_name()).replace("_VLLM_V1", "")
