"""The job of `vllm-matrix init --discover`: reads what vLLM's platform and its attention backends claim to support.

It runs in a child process, builds no engine, and sends its answer over `channel`. "Graphs" are CUDA graphs, or a
vendor's equivalent.
"""

from __future__ import annotations

import contextlib
import importlib
import pkgutil
from typing import Any, get_args

from .. import backend_choice
from ..channel import Channel
from ..protocol.discover import BackendCapabilities, DiscoveryJob, GraphSupport, PlatformCapabilities
from ..readback.backends import name_of
from ..readback.configuration import dtype_name, read_platform
from ..readback.optional import optional

# A backend may claim less support for an unusual attention shape, so it is asked about a common one.
_SHAPE = {"head_size": 128, "block_size": 16}
_KV_HEADS = 8
# The platform's attributes for which it matters whether the plugin sets them or only inherits vLLM's default.
_MAY_BE_INHERITED = ("supported_dtypes", "is_sleep_mode_available")


def run(job: DiscoveryJob, channel: Channel) -> None:
    # Load in the same order as a real run, because a plugin may register or patch a backend at any of these steps.
    importlib.import_module("vllm.entrypoints.llm")
    platform = read_platform()
    importlib.import_module("vllm.plugins").load_general_plugins()
    from vllm.platforms import Platform, current_platform

    variable = current_platform.device_control_env_var
    dtypes = list(current_platform.supported_dtypes)
    platform_class = type(current_platform)
    claims = PlatformCapabilities(
        platform=platform,
        visible_env=None if variable == Platform.device_control_env_var else variable,
        graphs=bool(current_platform.support_static_graph_mode()),
        backends=_backends(dtypes[0]),
        dtypes=[dtype_name(dtype) for dtype in dtypes],
        quantizations=[str(method) for method in current_platform.supported_quantization],
        sleep=bool(current_platform.is_sleep_mode_available()),
        lora=bool(optional(current_platform.get_punica_wrapper)),  # vLLM's default method raises.
        inherited=[name for name in _MAY_BE_INHERITED if getattr(platform_class, name) is getattr(Platform, name)],
    )
    channel.send(claims)


def _backends(dtype: Any) -> list[BackendCapabilities]:
    """Return the claims of the platform's default attention backend, and then those of each other that it offers."""
    from vllm.config import VllmConfig, set_current_vllm_config

    # A platform's hooks may refuse a configuration that has no model. Most backends need none to state their support.
    config = optional(VllmConfig)
    with set_current_vllm_config(config) if config else contextlib.nullcontext():
        offered = _offered(dtype)
        try:
            path = str(backend_choice.backend_class_path(dtype=dtype, **_SHAPE))
        except Exception as error:
            default = BackendCapabilities(
                "auto", False, None, _describe_error("the platform cannot choose one without a model", error)
            )
        else:
            default = _backend_capabilities(path, offered, config, dtype)
        return [
            default,
            *(
                _backend_capabilities(path, offered, config, dtype)
                for name, path in offered.items()
                if name != default.name
            ),
        ]


def _offered(dtype: Any) -> dict[str, str]:
    """Return the class path of each backend that the platform gives when it is asked for that backend by name.

    For the other names, a platform raises or returns its default.
    """
    offered = {}
    for request in backend_choice.named_backends():
        with contextlib.suppress(Exception):
            path = str(backend_choice.backend_class_path(request, dtype=dtype, **_SHAPE))
            if name_of(pkgutil.resolve_name(path)) == request.name:
                offered[request.name] = path
    return offered


def _backend_capabilities(path: str, offered: dict[str, str], config: Any, dtype: Any) -> BackendCapabilities:
    """Return a backend's name and its level of graph support, or why that level could not be read."""
    try:
        backend = pkgutil.resolve_name(path)
        name = name_of(backend)
    except Exception as error:
        return BackendCapabilities(
            path.rpartition(".")[2].upper(), False, None, _describe_error(f"{path} does not load", error)
        )
    try:
        level = _graph_support(backend.get_builder_cls(), config, dtype).name
    except Exception as error:
        return BackendCapabilities(
            name, name in offered, None, _describe_error("its metadata builder does not say", error)
        )
    if level not in get_args(GraphSupport):
        return BackendCapabilities(
            name, name in offered, None, f"it declares {level}, a level that vllm-matrix does not know"
        )
    return BackendCapabilities(name, name in offered, level)


def _graph_support(builder: Any, config: Any, dtype: Any) -> Any:
    if not hasattr(builder, "get_cudagraph_support"):  # vLLM 0.11
        return builder.cudagraph_support
    from vllm.v1.kv_cache_interface import AttentionSpec

    return builder.get_cudagraph_support(config, AttentionSpec(num_kv_heads=_KV_HEADS, dtype=dtype, **_SHAPE))


def _describe_error(what: str, error: Exception) -> str:
    return f"{what}: {type(error).__name__}: {error}"
