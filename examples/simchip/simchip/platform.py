"""What vLLM asks of a platform: its worker, its backends, and what it can and cannot do."""

from __future__ import annotations

from typing import Any

import torch
from vllm.platforms.interface import Platform, PlatformEnum
from vllm.v1.attention.backends.registry import register_backend

from simchip import driver

BACKENDS = ("SIM_ALWAYS", "SIM_UNIFORM_BATCH", "SIM_SINGLE_TOKEN", "SIM_NEVER")
"""The first is the default."""

# At import, since `LLM` looks a backend's name up before it calls any hook of the platform.
for _name in BACKENDS:
    register_backend(_name, f"simchip.attention.{_name}")


class SimchipPlatform(Platform):  # type: ignore[misc]
    _enum = PlatformEnum.OOT
    # vLLM makes a `torch.device` of each of these two, and the tensors are the host's.
    device_name = "cpu"
    device_type = "cpu"
    dispatch_key = "CPU"
    dist_backend = "gloo"
    device_control_env_var = driver.VISIBLE
    # vLLM asks Ray for the ids of a worker's units, which Ray has only for the kinds in ray/_private/accelerators. So a
    # vendor borrows one. Most take GPU, but `register` hides those.
    ray_device_key = "HPU"
    simple_compile_backend = "eager"

    @property
    def supported_dtypes(self) -> list[torch.dtype]:
        # Most processors take several times as long for the narrower types.
        return [torch.float32]

    @classmethod
    def check_and_update_config(cls, vllm_config: Any) -> None:
        model = vllm_config.model_config
        if model is not None and model.dtype != torch.float32:
            raise ValueError(f"simchip computes only in float32, not in {model.dtype}")
        if vllm_config.cache_config.cache_dtype != "auto":
            raise ValueError("simchip has no quantised KV cache")
        vllm_config.parallel_config.worker_cls = "simchip.worker.SimchipWorker"
        compilation = vllm_config.compilation_config
        # Inductor's kernels would go past the recorder of graphs. vLLM still traces the model and splits it.
        compilation.backend = "eager"
        # These passes look up operators of vLLM's CUDA library.
        compilation.pass_config.fuse_norm_quant = False
        compilation.pass_config.fuse_act_quant = False

    @classmethod
    def mem_get_info(cls) -> tuple[int, int]:
        """The free and the total bytes of the first visible unit."""
        return driver.TOTAL_BYTES - driver.used_bytes(str(driver.visible_units()[0])), driver.TOTAL_BYTES

    @classmethod
    def get_attn_backend_cls(cls, selected_backend: Any, *args: Any, **kwargs: Any) -> str:
        """Like most vendors' platforms, this one replaces a backend that it does not have."""
        name = getattr(selected_backend, "name", None)
        return f"simchip.attention.{name if name in BACKENDS else BACKENDS[0]}"

    @classmethod
    def get_punica_wrapper(cls) -> str:
        return "simchip.lora.Punica"

    def is_sleep_mode_available(self) -> bool:
        return True

    @classmethod
    def support_static_graph_mode(cls) -> bool:
        return True

    @classmethod
    def get_static_graph_wrapper_cls(cls) -> str:
        return "vllm.compilation.cuda_graph.CUDAGraphWrapper"

    @classmethod
    def graph_pool_handle(cls) -> tuple[int, int]:
        """Each graph keeps its own buffers, so any handle will do."""
        return 0, 1

    @classmethod
    def opaque_attention_op(cls) -> bool:
        """Attention is one operator on a graph's tape, and so reads its lengths at each replay."""
        return True

    @classmethod
    def use_custom_op_collectives(cls) -> bool:
        """So is an all-reduce."""
        return True

    @classmethod
    def is_pin_memory_available(cls) -> bool:
        return False

    @classmethod
    def import_kernels(cls) -> None:
        """vLLM's compiled kernels are for other devices."""

    @classmethod
    def set_device(cls, device: torch.device) -> None:
        """A worker has its unit from its rank."""

    @classmethod
    def manual_seed_all(cls, seed: int) -> None:
        """vLLM seeds the host's generator itself."""

    @classmethod
    def device_count(cls) -> int:
        return len(driver.visible_units())

    @classmethod
    def get_device_name(cls, device_id: int = 0) -> str:
        return driver.NAME

    @classmethod
    def get_device_total_memory(cls, device_id: int = 0) -> int:
        return driver.TOTAL_BYTES

    @classmethod
    def get_current_memory_usage(cls, device: object = None) -> int:
        return sum(map(driver.used_bytes, driver.visible_units()))

    @classmethod
    def num_compute_units(cls, device_id: int = 0) -> int:
        return 1
