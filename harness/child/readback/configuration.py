"""Reads vLLM's active platform, and converts the `VllmConfig` of any supported release to one `Configuration`."""

from __future__ import annotations

import enum
from typing import Any

from ..protocol.engine import Configuration, Graphs, Platform, Task
from ..protocol.wire import Scalar
from .optional import optional

_SECTIONS = (
    "model_config",
    "cache_config",
    "parallel_config",
    "scheduler_config",
    "load_config",
    "kernel_config",
    "observability_config",
    "attention_config",
    "lora_config",
)
"""The attributes of `VllmConfig` whose plain values go into `Configuration.scalars`."""


def read_platform() -> Platform:
    from vllm.platforms import current_platform

    return Platform(
        name="rocm" if current_platform.is_rocm() else current_platform.device_type or "",
        class_name=type(current_platform).__name__,
        in_tree=type(current_platform).__module__.startswith("vllm."),
        is_cpu=bool(current_platform.is_cpu()),
    )


def read_configuration(config: Any) -> Configuration:
    model, cache, scheduler = config.model_config, config.cache_config, config.scheduler_config
    compilation, speculative = config.compilation_config, config.speculative_config
    # vLLM 0.11 says `level` for `mode`, and keeps the resolved chunked prefill in `chunked_prefill_enabled`.
    compilation_mode = getattr(compilation, "mode" if hasattr(compilation, "mode") else "level")
    chunked = bool(getattr(scheduler, "chunked_prefill_enabled", scheduler.enable_chunked_prefill))
    speculative_tokens = speculative.num_speculative_tokens if speculative else 0
    dtype = dtype_name(model.dtype)
    scalars = _scalars(config)
    scalars.update(
        dtype=dtype,
        kv_cache_dtype=cache.cache_dtype,
        enable_chunked_prefill=chunked,
        scheduling_policy=scheduler.policy,
        scheduler=_scheduler_name(scheduler),
        speculation=bool(speculative),
        enable_lora=config.lora_config is not None,
        num_speculative_tokens=speculative_tokens,
        largest_graph=max(compilation.cudagraph_capture_sizes or [0]),
    )
    return Configuration(
        max_model_len=model.max_model_len,
        max_num_batched_tokens=scheduler.max_num_batched_tokens,
        max_num_seqs=scheduler.max_num_seqs,
        block_size=cache.block_size,
        cache_blocks=getattr(cache, "num_gpu_blocks", None) or getattr(cache, "num_gpu_blocks_override", None),
        enable_chunked_prefill=chunked,
        enable_prefix_caching=bool(cache.enable_prefix_caching),
        dtype=dtype,
        kv_cache_dtype=cache.cache_dtype,
        quantization=getattr(model, "quantization", None),
        compilation_mode=None if compilation_mode is None else int(compilation_mode),
        graphs=_graphs(compilation, scheduler.max_num_seqs, 1 + speculative_tokens),
        drafts=speculative_tokens,
        scalars=scalars,
        tasks=tasks_of(model),
    )


def tasks_of(model: Any) -> list[Task]:
    """Return the kinds of request that this model takes, among those that the harness can send and check."""
    info = getattr(model, "_model_info", None)
    if model.runner_type == "pooling":
        per_token = any(name.endswith(("TokenClassification", "RewardModel")) for name in model.architectures)
        per_token |= getattr(info, "score_type", None) == "late-interaction"
        takes_no_text = getattr(info, "supports_multimodal_raw_input_only", False)
        return [] if per_token or takes_no_text else ["pooling"]
    if model.is_encoder_decoder:
        return ["audio"] if model.hf_config.model_type == "whisper" else []
    if model.runner_type != "generate" or getattr(info, "supports_transcription_only", False):
        return []
    takes_images = model.is_multimodal_model and hasattr(model.hf_config, "vision_config")
    return ["text", "image"] if takes_images and model.multimodal_config.get_limit_per_prompt("image") else ["text"]


def dtype_name(dtype: object) -> str:
    return str(dtype).replace("torch.", "")


def _scalars(config: Any) -> dict[str, Scalar]:
    """Return each plain value of the sections by its name. Where two sections share a name, the first one wins."""
    values: dict[str, Scalar] = {}
    for section in _SECTIONS:
        for name, value in getattr(getattr(config, section, None), "__dict__", {}).items():
            if isinstance(value, enum.Enum):
                values.setdefault(name, value.name)
            elif value is None or isinstance(value, (bool, int, float, str)):
                values.setdefault(name, value)
    return values


def _scheduler_name(scheduler: Any) -> str:
    chosen = scheduler.scheduler_cls or optional(lambda: scheduler.get_scheduler_cls())
    return getattr(chosen, "__name__", None) or str(chosen).rpartition(".")[2]


def _graphs(compilation: Any, max_requests: int, per_request: int) -> Graphs:
    """Return the graph mode and the capture sizes. One decoding request takes `per_request` tokens per batch."""
    mode = getattr(getattr(compilation, "cudagraph_mode", None), "name", None)
    shared = sorted(compilation.cudagraph_capture_sizes or ())
    requests = getattr(compilation, "decode_cudagraph_capture_request_sizes", None)
    if requests is None:
        # Before vLLM 0.35, decodes and prefills share one list (`CudagraphDispatcher.initialize_cudagraph_keys`).
        whole_decodes = [size for size in shared if size % per_request == 0]
        return Graphs(mode, shared, [size for size in whole_decodes if size <= max_requests * per_request])
    # This follows `decode_cudagraph_capture_shapes` in vllm/config/compilation.py.
    max_tokens = max(shared, default=0)
    max_tokens = min(max_tokens, compilation.max_decode_cudagraph_capture_tokens or max_tokens)
    largest_batch = min(max_requests, max_tokens // per_request)
    decode_sizes = {min(count, largest_batch) * per_request for count in requests if largest_batch}
    return Graphs(mode, sorted(compilation.prefill_cudagraph_capture_token_sizes or ()), sorted(decode_sizes))
