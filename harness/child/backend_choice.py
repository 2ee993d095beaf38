"""Asks vLLM's current platform which attention backend it would choose, without building an engine."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import os
import pkgutil
import types
from collections.abc import Sequence
from typing import Any

from .protocol.wire import Arguments  # Engine arguments by name, as they are sent between processes.
from .readback.backends import name_of  # The name under which a backend class is reported.

_PORTABLE_BACKENDS = ("TRITON_ATTN", "FLEX_ATTENTION")
"""`switch_to_another_backend` tries these first: they run on most devices and share no kernel with the others."""
_DEFAULT_PROPERTIES = {
    "head_size": 128,
    "num_heads": 16,
    "kv_cache_dtype": "auto",
    "block_size": 128,
    "use_v1": True,
    "attn_type": "decoder",
}


class _SelectorConfig(types.SimpleNamespace):
    """Replaces `AttentionSelectorConfig` in a vLLM that lacks it. Any attribute that was not set reads as False."""

    def __getattr__(self, name: str) -> bool:
        return False


def backend_class_path(selected: object = None, **properties: object) -> object:
    """The path of the class that the platform chooses for the requested backend `selected`, or else by default.

    The platform is asked about ordinary decoder attention. `properties` override `_DEFAULT_PROPERTIES`.
    """
    import torch
    from vllm.platforms import current_platform

    values: dict[str, object] = {**_DEFAULT_PROPERTIES, "dtype": torch.float16, **properties}
    values.update(selected_backend=selected, attn_selector_config=_selector_config(values))
    # The method's parameters differ between vLLM's releases and between vendors, so they are filled in by name.
    parameters = inspect.signature(current_platform.get_attn_backend_cls).parameters.values()
    needed = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
    return current_platform.get_attn_backend_cls(**{name: values.get(name, False) for name in needed})


def switch_to_another_backend(avoided: Sequence[str], config: Any) -> tuple[Arguments, dict[str, str]]:
    """Change the `VllmConfig` to request a backend that is not in `avoided`, if the platform offers one.

    Returns the engine arguments and the environment variables that would have requested the same backend.
    """
    model = config.model_config
    for backend in sorted(named_backends(), key=lambda backend: backend.name not in _PORTABLE_BACKENDS):
        # A platform raises if it does not support the backend, and importing the backend raises if a library is absent.
        with contextlib.suppress(Exception):
            properties = {"head_size": model.get_head_size(), "dtype": model.dtype, "use_mla": model.use_mla}
            chosen = pkgutil.resolve_name(str(backend_class_path(backend, **properties)))
            if name_of(chosen) not in avoided:
                return _ask_for(backend, config)
    return {}, {}


def _selector_config(values: dict[str, object]) -> object:
    with contextlib.suppress(ImportError, AttributeError):
        real = importlib.import_module("vllm.v1.attention.selector").AttentionSelectorConfig
        return real(**{name: value for name, value in values.items() if name in real._fields})
    return _SelectorConfig(**values)


def named_backends() -> list[Any]:
    """The members of vLLM's enum of attention backends. vLLM 0.11.0 calls that enum `_Backend`."""
    places = ("vllm.v1.attention.backends.registry:AttentionBackendEnum", "vllm.platforms.interface:_Backend")
    for place in places:
        with contextlib.suppress(ImportError, AttributeError):
            return list(pkgutil.resolve_name(place))
    return []


def _ask_for(backend: Any, config: Any) -> tuple[Arguments, dict[str, str]]:
    """Request a backend in the configuration or, on a vLLM without `attention_config`, in the environment."""
    if hasattr(config, "attention_config"):
        config.attention_config.backend = backend
        return {"attention_config": {"backend": backend.name}}, {}
    variables = {"VLLM_ATTENTION_BACKEND": backend.name}
    os.environ.update(variables)
    return {}, variables
