"""The job of `vllm-matrix init --discover`: reads what vLLM's platform and its attention backends claim to support.

It runs in a child process, builds no engine, and sends its answer over `channel`. "Graphs" are CUDA graphs, or a
vendor's equivalent.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import pkgutil
import tempfile
from pathlib import Path
from typing import Any, get_args

from .. import backend_choice
from ..channel import Channel
from ..miniatures import catalogue
from ..protocol.discover import BackendCapabilities, DiscoveryJob, GraphSupport, PlatformCapabilities
from ..readback.backends import name_of
from ..readback.configuration import dtype_name, read_platform
from ..readback.optional import optional

# A backend may claim less support for an unusual attention shape, so it is asked about a common one.
_SHAPE = {"head_size": 128, "block_size": 16}
_KV_HEADS = 8
# The platform's attributes for which it matters whether the plugin sets them or only inherits vLLM's default.
_MAY_BE_INHERITED = ("supported_dtypes", "is_sleep_mode_available", "get_punica_wrapper", "support_static_graph_mode")
# The `config.json` of a model with that attention shape. Its weights are never loaded.
_MODEL = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 4096,
    "num_attention_heads": 32,
    "num_key_value_heads": _KV_HEADS,
    "num_hidden_layers": 1,
    "torch_dtype": "float16",
}


def run(job: DiscoveryJob, channel: Channel) -> None:
    # Load in the same order as a real run, because a plugin may register or patch a backend at any of these steps.
    importlib.import_module("vllm.entrypoints.llm")
    platform = read_platform()
    importlib.import_module("vllm.plugins").load_general_plugins()
    from vllm.platforms import Platform, current_platform

    optional(current_platform.pre_register_and_update)
    variable = current_platform.device_control_env_var
    dtypes = list(current_platform.supported_dtypes)
    platform_class = type(current_platform)
    claims = PlatformCapabilities(
        platform=platform,
        visible_env=None if variable == Platform.device_control_env_var else variable,
        graphs=bool(current_platform.support_static_graph_mode()),
        backends=_backends(dtypes[0], platform.in_tree),
        dtypes=[dtype_name(dtype) for dtype in dtypes],
        quantizations=[str(method) for method in current_platform.supported_quantization],
        sleep=bool(current_platform.is_sleep_mode_available()),
        lora=bool(optional(current_platform.get_punica_wrapper)),  # vLLM's default method raises.
        inherited=[name for name in _MAY_BE_INHERITED if _is_inherited(platform_class, name, Platform)],
        architectures={name: catalogue.can_be_made(name) for name in _architectures_of_plugins()},
    )
    channel.send(claims)


def _architectures_of_plugins() -> list[str]:
    """The architectures in vLLM's registry whose class is not one of vLLM's own."""
    from vllm import ModelRegistry

    # The registry has either a class, or the name of the module from which to import it.
    modules = {
        name: getattr(entry, "module_name", None) or entry.model_cls.__module__
        for name, entry in ModelRegistry.models.items()
    }
    return sorted(name for name, module in modules.items() if not _is_vllms(module))


def _is_inherited(platform_class: type, name: str, base: type) -> bool:
    """Whether the attribute comes from vLLM's `base` class or, for a plugin, from any platform class of vLLM."""
    owner = next(each for each in platform_class.__mro__ if name in vars(each))
    return owner is base or (_is_vllms(owner.__module__) and not _is_vllms(platform_class.__module__))


def _is_vllms(path: str) -> bool:
    return path.startswith("vllm.")


def _config_with_a_model() -> Any:
    from vllm.engine.arg_utils import EngineArgs

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(_MODEL))
        return EngineArgs(model=folder, skip_tokenizer_init=True, max_model_len=1024).create_engine_config()


def _backends(dtype: Any, in_tree: bool) -> list[BackendCapabilities]:
    """Return the claims of the platform's default attention backend, and then those of each other that it offers."""
    from vllm.config import VllmConfig, set_current_vllm_config

    # A backend may look at the current configuration, and a platform's hooks may fail on one that has no model.
    config = optional(VllmConfig) or optional(_config_with_a_model)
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
            # vllm-metal answers with vLLM's CPU backend, and its own model runner never uses that.
            if not in_tree and (not path or (_is_vllms(path) and len(offered) <= 1)):
                answer = f"only vLLM's own {default.name}" if path else "no backend"
                return [BackendCapabilities("auto", False, None, f"the plugin names {answer}, which is no claim")]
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
        # vllm-ascend's builders derive from no class of vLLM, and have their own name for the attribute.
        return getattr(builder, "aclgraph_support", None) or builder.cudagraph_support
    from vllm.v1.kv_cache_interface import AttentionSpec

    return builder.get_cudagraph_support(config, AttentionSpec(num_kv_heads=_KV_HEADS, dtype=dtype, **_SHAPE))


def _describe_error(what: str, error: Exception) -> str:
    return f"{what}: {type(error).__name__}: {error}"
