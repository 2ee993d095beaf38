"""Offloads blocks of the KV cache to the host. vLLM's own spec manages them, and this one only does the copying.

It is written for vLLM 0.36, which gives a worker the address of each block.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from typing import Any

from vllm.v1.kv_offload.base import OffloadingWorker, TransferResult
from vllm.v1.kv_offload.cpu.spec import CPUOffloadingSpec
from vllm.v1.kv_offload.pointer_utils import iter_pointer_groups


class OffloadingSpec(CPUOffloadingSpec):  # type: ignore[misc]
    def get_worker(self, kv_caches: Any) -> Copier:
        if self.blocks_per_chunk != 1:
            raise NotImplementedError("simchip offloads only blocks of the KV cache's own size")
        return Copier()


class Copier(OffloadingWorker):  # type: ignore[misc]
    """Each copy is complete when its method returns, so there is never anything to wait for."""

    def __init__(self) -> None:
        self.pages: dict[tuple[int, int], bytes] = {}
        self._finished: list[Any] = []

    def submit_store(self, job_id: int, device_ptrs: Any, dst_spec: Any) -> bool:
        for key, address, size in _pages(device_ptrs, dst_spec):
            self.pages[key] = ctypes.string_at(address, size)
        self._finished.append(TransferResult(job_id, success=True))
        return True

    def submit_load(self, job_id: int, src_spec: Any, device_ptrs: Any, expedited: bool = False) -> bool:
        for key, address, size in _pages(device_ptrs, src_spec):
            ctypes.memmove(address, self.pages[key], size)
        self._finished.append(TransferResult(job_id, success=True))
        return True

    def get_finished(self) -> list[Any]:
        finished, self._finished = self._finished, []
        return finished

    def wait(self, job_ids: set[int]) -> None:
        """Do nothing."""

    make_compute_wait = wait


def _pages(pointers: Any, on_host: Any) -> Iterator[tuple[tuple[int, int], int, int]]:
    """For each layer's part of each block: its key on the host, and its address and size on the device."""
    chunks = iter(on_host.chunk_ids.tolist())
    for group in iter_pointer_groups(pointers, 1):
        for block in range(group.group_size):
            chunk = next(chunks)
            for layer in range(group.n_data_refs):
                index = group.dev_ptr_offset + layer * group.group_size + block
                yield (chunk, layer), int(pointers.ptrs[index]), int(pointers.sizes[index])
