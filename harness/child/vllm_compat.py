"""Turns the settings of a case (one test of a matrix) into keyword arguments for the installed release of vLLM.

Releases differ in their argument names. This module looks at which fields the installed vLLM has, and never compares
version numbers, because vendors' builds report unusual ones.

In every function, `engine` is the engine arguments as the matrix gives them, and `modes` is the requested attention
backend, graph mode and compilation mode. `kwargs` is the arguments for `vllm.LLM`, which some functions change.
"""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import importlib
import importlib.util
import math
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .protocol.engine import Modes
from .protocol.wire import Arguments

GRAPH_PREFILLS = (24, 72)
"""The prefill sizes, in tokens, for which graphs are captured: just over one KV cache block, and several blocks."""
CPU_CACHE_BYTES = 256 * 2**20
"""The default size of the KV cache on the CPU."""
USER_EXTENSION = "MATRIX_WORKER_EXTENSION"
"""The environment variable that passes the matrix's `worker_extension_cls`, if it sets one, to the workers."""

_AUTO = "auto"  # Leaves the choice to vLLM.
_COMPILATION_NUMBERS = {"NONE": 0, "STOCK_TORCH_COMPILE": 1, "DYNAMO_TRACE_ONCE": 2, "VLLM_COMPILE": 3}
_ATTENTION_VARIABLES = {
    "backend": "VLLM_ATTENTION_BACKEND",
    "flash_attn_version": "VLLM_FLASH_ATTN_VERSION",
    "flash_attn_max_num_splits_for_cuda_graph": "VLLM_FLASH_ATTN_MAX_NUM_SPLITS_FOR_CUDA_GRAPH",
}
# vLLM 0.32 imports this as it logs its arguments. vLLM 0.35 has no such module, and does without.
_ARGUMENT_LOGGING = "vllm.entrypoints.launchers.cli_args"
# vLLM imports these only after the platform's hooks have run. A vendor's hook may patch names that they import,
# so importing them earlier is safe only on the CPU platform with no plugin.
_IMPORTED_LATE = ("vllm._aiter_ops", "vllm.model_executor.models.config", "vllm.v1.core.sched.scheduler")


def attention_variables(engine: Arguments, modes: Modes) -> dict[str, str]:
    """Return the attention settings as environment variables, for a vLLM that has no `attention_config` argument."""
    attention = _attention(engine, modes)
    return {variable: str(attention[key]) for key, variable in _ATTENTION_VARIABLES.items() if key in attention}


def _attention(engine: Arguments, modes: Modes) -> Arguments:
    attention = dict(engine.get("attention_config") or {})
    if modes.backend != _AUTO:
        attention["backend"] = modes.backend
    return attention


def _fields(config: Any) -> set[str]:
    return {field.name for field in dataclasses.fields(config)}


def arguments(engine: Arguments, modes: Modes) -> Arguments:
    """Return the case's engine arguments, with its backend and modes added under the names that this vLLM uses."""
    from vllm.config import CompilationConfig
    from vllm.engine.arg_utils import EngineArgs

    kwargs = copy.deepcopy(engine)
    kwargs.pop("attention_backend", None)
    kwargs.pop("attention_config", None)
    attention = _attention(engine, modes)
    if "attention_config" not in _fields(EngineArgs):
        attention = {key: value for key, value in attention.items() if key not in _ATTENTION_VARIABLES}
    if attention:
        kwargs["attention_config"] = attention

    user_config = kwargs.pop("compilation_config", None)
    compilation = (
        {k: v for k, v in user_config.items() if k not in ("mode", "level")} if isinstance(user_config, dict) else {}
    )
    if modes.compilation_mode != _AUTO:
        key = "mode" if "mode" in _fields(CompilationConfig) else "level"
        compilation[key] = _COMPILATION_NUMBERS[modes.compilation_mode]
    if modes.cudagraph_mode != _AUTO:
        compilation["cudagraph_mode"] = modes.cudagraph_mode
    if compilation:
        kwargs["compilation_config"] = compilation
    return kwargs


def tokens_per_decode(kwargs: Arguments) -> int:
    """The tokens that one decoding request has in an engine step."""
    return 1 + int((kwargs.get("speculative_config") or {}).get("num_speculative_tokens") or 0)


def chooses_graph_sizes(kwargs: Arguments) -> bool:
    """Whether the arguments set the graph capture sizes, under the name of any release."""
    keys = (*kwargs, *kwargs.get("compilation_config", ()))
    return any("cudagraph_capture" in key or key == "cuda_graph_sizes" for key in keys)


def shrink_graphs(kwargs: Arguments, batch_sizes: Sequence[int]) -> None:
    """Capture graphs only for these batches of decodes and two sizes of prefill, unless the case chooses sizes."""
    from vllm.config import CompilationConfig

    if chooses_graph_sizes(kwargs):
        return
    per_request = tokens_per_decode(kwargs)
    decodes = {requests * per_request for requests in batch_sizes}
    # Before 0.35, one list has both kinds of size, and vLLM rounds each up to a multiple of the tokens per request.
    prefills = {math.ceil(tokens / per_request) * per_request for tokens in GRAPH_PREFILLS}
    compilation = kwargs.setdefault("compilation_config", {})
    if "prefill_cudagraph_capture_token_sizes" in _fields(CompilationConfig):
        compilation["prefill_cudagraph_capture_token_sizes"] = sorted(decodes | prefills)
        compilation["decode_cudagraph_capture_request_sizes"] = list(batch_sizes)
    else:
        compilation["cudagraph_capture_sizes"] = sorted(decodes | prefills)


def shrink_cpu_cache(kwargs: Arguments) -> dict[str, str]:
    """Make the KV cache small on the CPU, where vLLM's default takes much of the host's memory.

    Depending on the release, this either changes `kwargs` or returns an environment variable for the caller to set.
    """
    from vllm.config import CacheConfig

    if "VLLM_CPU_KVCACHE_SPACE" in os.environ:
        return {}
    if "cpu_kvcache_space_bytes" in _fields(CacheConfig):
        return {"VLLM_CPU_KVCACHE_SPACE": "1"}
    kwargs.setdefault("kv_cache_memory_bytes", CPU_CACHE_BYTES)
    return {}


def instrument(kwargs: Arguments) -> None:
    """Add the harness's worker extension and vLLM's statistics, which show what the engine really did.

    vLLM takes only one worker extension. If the matrix sets one too, the harness's extension inherits from it.
    """
    if kwargs.get("worker_extension_cls"):
        os.environ[USER_EXTENSION] = kwargs["worker_extension_cls"]
    kwargs["worker_extension_cls"] = f"{__package__}.readback.extension.Extension"
    kwargs.setdefault("disable_log_stats", False)
    if kwargs.get("data_parallel_size", 1) > 1:
        kwargs.setdefault("data_parallel_address", "127.0.0.1")


def without_our_extension(kwargs: Arguments) -> Arguments:
    """Return the arguments without the harness's worker extension, for use where the harness is not installed."""
    user_extension = {"worker_extension_cls": os.environ[USER_EXTENSION]} if USER_EXTENSION in os.environ else {}
    return {name: value for name, value in kwargs.items() if name != "worker_extension_cls"} | user_extension


def model_notes() -> Path:
    """Return the folder in which vLLM keeps what it has noted about model classes. This does not import vLLM."""
    default = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "vllm")
    return Path(os.environ.get("VLLM_CACHE_ROOT", default), "modelinfos").expanduser()


def carry_model_notes(new_root: str | None) -> None:
    """Copy what vLLM has noted about model classes into the cache folder that the engine's processes will get.

    Without the notes, each new process that resolves a configuration starts another one only to import the class.
    """
    with contextlib.suppress(OSError):
        if new_root:
            shutil.copytree(model_notes(), Path(new_root, "modelinfos"), dirs_exist_ok=True)


def drafts_with_logprobs() -> bool:
    """Whether this vLLM still speculates for a request that asks for logprobs. vLLM 0.11 does not."""
    from vllm import SamplingParams

    try:
        from vllm.v1.spec_decode.utils import is_spec_decode_unsupported
    except ImportError:  # 0.32 lacks the function, and 0.35 its module too.
        return True
    return not is_spec_decode_unsupported(SamplingParams(logprobs=1))


def warm_up(plain_cpu: bool) -> None:
    """Do the logging setup and the imports that `LLM(...)` starts with, once, before a fork is made for each case.

    They are the same for every case, and take most of the time that resolving a configuration needs.
    `plain_cpu` says that the platform is vLLM's built-in CPU platform, and not one from a plugin.
    """
    try:
        from vllm.config.logging import LoggingConfig
        from vllm.logger import configure_logging_if_needed

        configure_logging_if_needed(LoggingConfig())
        if importlib.util.find_spec(_ARGUMENT_LOGGING):
            importlib.import_module(_ARGUMENT_LOGGING)
        for name in _IMPORTED_LATE if plain_cpu else ():
            importlib.import_module(name)
    except ImportError as error:
        print(f"vllm-matrix: the warm-up stopped early, so each case takes longer to configure: {error}")
