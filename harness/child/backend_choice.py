"""Asks the platform which attention backend it would give, without building anything."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import os
import pkgutil
import types
from collections.abc import Sequence
from typing import Any

from .protocol.wire import Arguments
from .readback.backends import name_of

_PORTABLE = ("TRITON_ATTN", "FLEX_ATTENTION")
"""Tried first: they run on most devices, and share no kernel with the others."""
_PLAIN_ATTENTION = {
    "head_size": 128,
    "num_heads": 16,
    "kv_cache_dtype": "auto",
    "block_size": 128,
    "use_v1": True,
    "attn_type": "decoder",
}


class _Selector(types.SimpleNamespace):
    """Stands for vLLM's `AttentionSelectorConfig`. Every feature that it does not name is off."""

    def __getattr__(self, name: str) -> bool:
        return False


def backend_class_path(selected: object = None, **facts: object) -> object:
    """The path of the class that the platform gives for a request, and for plain attention unless `facts` differ."""
    import torch
    from vllm.platforms import current_platform

    known: dict[str, object] = {**_PLAIN_ATTENTION, "dtype": torch.float16, **facts}
    known.update(selected_backend=selected, attn_selector_config=_selector(known))
    # Each release, and each vendor, takes other parameters.
    parameters = inspect.signature(current_platform.get_attn_backend_cls).parameters.values()
    needed = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
    return current_platform.get_attn_backend_cls(**{name: known.get(name, False) for name in needed})


def switch_to_another_backend(avoided: Sequence[str], config: Any) -> tuple[Arguments, dict[str, str]]:
    """Make a resolved configuration ask for a backend other than these, if the platform offers one.

    Returns the engine arguments and the variables that would have asked for the same backend.
    """
    model = config.model_config
    for backend in sorted(named_backends(), key=lambda backend: backend.name not in _PORTABLE):
        # A platform raises for a backend that it cannot give, and a backend's module for a library that is absent.
        with contextlib.suppress(Exception):
            facts = {"head_size": model.get_head_size(), "dtype": model.dtype, "use_mla": model.use_mla}
            given = pkgutil.resolve_name(str(backend_class_path(backend, **facts)))
            if name_of(given) not in avoided:
                return _ask_for(backend, config)
    return {}, {}


def _selector(known: dict[str, object]) -> object:
    with contextlib.suppress(ImportError, AttributeError):
        real = importlib.import_module("vllm.v1.attention.selector").AttentionSelectorConfig
        return real(**{name: value for name, value in known.items() if name in real._fields})
    return _Selector(**known)


def named_backends() -> list[Any]:
    """Every backend that has a name. The second place is where vLLM 0.11.0 lists them."""
    places = ("vllm.v1.attention.backends.registry:AttentionBackendEnum", "vllm.platforms.interface:_Backend")
    for place in places:
        with contextlib.suppress(ImportError, AttributeError):
            return list(pkgutil.resolve_name(place))
    return []


def _ask_for(backend: Any, config: Any) -> tuple[Arguments, dict[str, str]]:
    if hasattr(config, "attention_config"):
        config.attention_config.backend = backend
        return {"attention_config": {"backend": backend.name}}, {}
    variables = {"VLLM_ATTENTION_BACKEND": backend.name}
    os.environ.update(variables)
    return {}, variables
