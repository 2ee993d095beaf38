"""Simchip's vLLM platform. It tells vLLM which worker and attention backends to use, and what the device supports."""

from __future__ import annotations

import os
from typing import Any

import torch
from vllm.platforms.interface import Platform, PlatformEnum
from vllm.v1.attention.backends.registry import register_backend

from simchip import driver

BACKENDS = ("SIM_ALWAYS", "SIM_UNIFORM_BATCH", "SIM_SINGLE_TOKEN", "SIM_NEVER")
"""The first is the default."""

# Register them at import, because `LLM` looks up a backend's name before it calls any method of the platform.
for _name in BACKENDS:
    register_backend(_name, f"simchip.attention.{_name}")


class SimchipPlatform(Platform):  # type: ignore[misc]
    _enum = PlatformEnum.OOT
    # vLLM makes a `torch.device` from each of these two names, and simchip's tensors are on the CPU.
    device_name = "cpu"
    device_type = "cpu"
    dispatch_key = "CPU"
    dist_backend = "gloo"
    device_control_env_var = driver.VISIBLE
    # vLLM asks Ray for a worker's device ids, and Ray has those only for the kinds in ray/_private/accelerators. So a
    # vendor must use one of those names. Most use GPU, but simchip cannot, because `simchip.register` hides the GPUs.
    ray_device_key = "HPU"
    simple_compile_backend = "eager"

    @property
    def supported_dtypes(self) -> list[torch.dtype]:
        # Most CPUs are several times slower in the 16-bit types.
        return [torch.float32]

    @classmethod
    def check_and_update_config(cls, vllm_config: Any) -> None:
        model = vllm_config.model_config
        if model is not None and model.dtype != torch.float32:
            raise ValueError(f"simchip computes only in float32, not in {model.dtype}")
        if vllm_config.cache_config.cache_dtype != "auto":
            raise ValueError("simchip has no quantised KV cache")
        is_opaque = os.environ.get("SIMCHIP_OPAQUE") == "1"
        worker = "simchip.opaque.OpaqueWorker" if is_opaque else "simchip.worker.SimchipWorker"
        vllm_config.parallel_config.worker_cls = worker
        compilation = vllm_config.compilation_config
        # Simchip's graphs could not record Inductor's kernels. vLLM still traces the model and splits it.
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
        """A graph records attention as one operator, which then reads the current sequence lengths at each replay."""
        return True

    @classmethod
    def use_custom_op_collectives(cls) -> bool:
        """A graph records an all-reduce as one operator, and so repeats it at each replay."""
        return True

    @classmethod
    def is_pin_memory_available(cls) -> bool:
        return False

    @classmethod
    def discover_numa_topology(cls) -> list[list[int]]:
        """vLLM's NIXL connector asks this of a platform whose tensors are on the CPU, to pick a core for its thread."""
        return []

    @classmethod
    def import_kernels(cls) -> None:
        """Import nothing, because vLLM's compiled kernels are for other devices."""

    @classmethod
    def set_device(cls, device: torch.device) -> None:
        """Do nothing, because each worker chooses its unit by its rank."""

    @classmethod
    def manual_seed_all(cls, seed: int) -> None:
        """Do nothing, because simchip uses the CPU's random generator, which vLLM seeds itself."""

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
