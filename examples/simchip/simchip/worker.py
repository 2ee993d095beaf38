"""One rank of the engine, on one unit. The model runner is vLLM's own: V2 or V1, as the configuration says."""

from __future__ import annotations

import contextlib
import pkgutil
from typing import Any

import torch
from vllm.utils.torch_utils import set_random_seed
from vllm.v1.kv_offload.factory import OffloadingSpecFactory
from vllm.v1.worker.gpu_worker import Worker, init_worker_distributed_environment
from vllm.v1.worker.worker_base import CompilationTimes
from vllm.v1.worker.workspace import init_workspace_manager

from simchip import driver, experts, kernels, runtime
from simchip.graph import Graph
from simchip.memory import Pool

CACHE_BYTES = 256 * 2**20
"""The largest size of the KV cache, unless the engine's arguments give one.

A larger cache only takes longer to clear.
"""
MEMORY_SHARE = 0.92
"""vLLM's default for `gpu_memory_utilization`, which it leaves unset from 0.35 on."""

runtime.install()
kernels.install()
experts.install()
# vLLM's own spec for offloading the KV cache works only on CUDA, ROCm and XPU.
OffloadingSpecFactory._registry["CPUOffloadingSpec"] = lambda: pkgutil.resolve_name("simchip.offloading:OffloadingSpec")


class SimchipWorker(Worker):  # type: ignore[misc]
    def init_device(self) -> None:
        self.device = torch.device("cpu")
        self.unit = self._own_unit()
        self.pools: dict[str, Pool] = {}
        self.budget = int((self.cache_config.gpu_memory_utilization or MEMORY_SHARE) * driver.TOTAL_BYTES)
        free = driver.TOTAL_BYTES - driver.used_bytes(self.unit)
        if free < self.budget:
            raise ValueError(f"Free memory on device simchip:{self.unit} is {free} bytes, of {self.budget} needed")
        init_worker_distributed_environment(
            self.vllm_config, self.rank, self.distributed_init_method, self.local_rank, "gloo"
        )
        set_random_seed(self.model_config.seed)
        init_workspace_manager(self.device)
        self.model_runner = self._runner_class()(self.vllm_config, self.device)

    def load_model(self, *args: Any, **kwargs: Any) -> None:
        threads = torch.get_num_threads()
        super().load_model(*args, **kwargs)
        # vLLM limits a GPU worker to one CPU thread. Simchip computes on those threads, so restore their number.
        torch.set_num_threads(threads)
        self.pools["weights"] = Pool(self.unit, "weights", self.get_model().parameters())

    def determine_available_memory(self) -> int:
        left = self.budget - self.pools["weights"].size
        return int(self.cache_config.kv_cache_memory_bytes or min(CACHE_BYTES, left))

    def initialize_from_config(self, kv_cache_config: Any) -> None:
        super().initialize_from_config(kv_cache_config)
        layers = self.compilation_config.static_forward_context.values()
        caches = [layer.kv_cache for layer in layers if hasattr(layer, "kv_cache")]
        self.pools["kv_cache"] = Pool(self.unit, "kv_cache", caches)

    def compile_or_warm_up_model(self) -> CompilationTimes:
        if self.compilation_config.mode or self.parallel_config.pipeline_parallel_size > 1:
            # The first call compiles, which must not happen inside a capture. A profiling run is always eager.
            # It also makes the buffers in which a later pipeline stage receives its input.
            self.model_runner._dummy_run(self.scheduler_config.max_num_seqs, is_profile=True)
        if not self.model_config.enforce_eager:
            self.model_runner.capture_model()
        driver.allocate(self.unit, Graph.captured_bytes, "graphs")
        return CompilationTimes(language_model=self.compilation_config.compilation_time, encoder=0)

    def sleep(self, level: int = 1) -> None:
        """Level 1 keeps a copy of the weights on the host. As on CUDA, nothing is freed without `enable_sleep_mode`."""
        if self.model_config.enable_sleep_mode:
            for tag, pool in self.pools.items():
                pool.sleep(keep_contents=tag == "weights" and level == 1)

    def discard(self, tags: tuple[str, ...]) -> None:
        if self.model_config.enable_sleep_mode:
            for tag in tags:
                self.pools[tag].sleep(keep_contents=False)

    def wake_up(self, tags: list[str] | None = None) -> None:
        for tag in tags or self.pools:
            self.pools[tag].wake()

    def _maybe_get_memory_pool_context(self, tag: str) -> contextlib.AbstractContextManager[None]:
        """Skip vLLM's allocator, which needs CUDA. This worker makes each `Pool` after its tensors exist."""
        return contextlib.nullcontext()

    def _own_unit(self) -> str:
        parallel = self.parallel_config
        index = (parallel.data_parallel_rank_local or 0) * parallel.world_size + self.local_rank
        units = driver.visible_units()
        if index >= len(units):
            raise ValueError(f"rank {index} has no unit: {driver.VISIBLE} leaves {len(units)}")
        return str(units[index])

    def _runner_class(self) -> Any:
        # From 0.35 on, vLLM has only the V2 model runner, and does not have this attribute.
        if getattr(self.vllm_config, "use_v2_model_runner", True):
            from vllm.v1.worker.gpu.model_runner import GPUModelRunner as V2Runner

            return V2Runner
        from vllm.v1.worker.gpu_model_runner import GPUModelRunner as V1Runner

        return V1Runner
