"""Names the attention backends that a worker's model and its speculative decoding drafter really use."""

from __future__ import annotations

import sys
from typing import Any

from .optional import optional


def of_model(worker: Any) -> list[str] | None:
    """Return the names of the target model's attention backends, sorted."""
    return _names(worker.model_runner.attn_groups) or None


def drafter_of(worker: Any) -> Any:
    """Return the object that proposes draft tokens, or raise `LookupError`.

    vLLM's V1 model runner calls it `drafter`, and the V2 runner `speculator`.
    """
    runner = worker.model_runner
    drafter = getattr(runner, "drafter", None) or getattr(runner, "speculator", None)
    if drafter is None:
        raise LookupError("this runner has no drafter")
    return drafter


def of_drafter(worker: Any) -> list[str] | None:
    """Return the names of the draft model's attention backends, sorted."""
    drafter = drafter_of(worker)
    if groups := getattr(drafter, "draft_attn_groups", None) or getattr(drafter, "attn_groups", None):
        return _names(groups)
    layers = drafter.vllm_config.compilation_config.static_forward_context
    return sorted({name_of(layers[name].get_attn_backend()) for name in drafter.attn_layer_names}) or None


def flash_attn_version(worker: Any) -> int | None:
    """Return the version of FlashAttention that the layers use, or None if they use none or differ."""
    layers = worker.vllm_config.compilation_config.static_forward_context.values()
    versions = {getattr(getattr(layer, "impl", None), "vllm_flash_attn_version", None) for layer in layers} - {None}
    return versions.pop() if len(versions) == 1 else None


def _names(groups: Any) -> list[str]:
    """Return the backend names of attention groups, which vLLM keeps in a list or in a list of lists."""
    flat = [group for item in groups for group in (item if isinstance(item, list) else [item])]
    return sorted({name_of(group.backend) for group in flat})


def name_of(backend: Any) -> str:
    """Return the name under which a user would request this backend class.

    `get_name()` alone would be wrong: a vendor's subclass inherits the name of the vLLM backend that it derives from.
    """
    registry = sys.modules.get("vllm.v1.attention.backends.registry")
    for member in getattr(registry, "AttentionBackendEnum", ()):
        if member.name != "CUSTOM" and optional(member.get_path) == f"{backend.__module__}.{backend.__name__}":
            return str(member.name)
    if any(base.__module__.split(".")[0] not in ("vllm", "abc", "typing", "builtins") for base in backend.__mro__):
        return str(backend.__name__).upper()
    return str(backend.get_name()).replace("_VLLM_V1", "")
