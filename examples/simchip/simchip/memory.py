"""Device memory for vLLM's sleep mode.

In sleep the memory is returned to the driver and loses its contents. Its addresses stay the same, so graphs still work.
"""

from __future__ import annotations

from collections.abc import Iterable

import torch

from simchip import driver


class Pool:
    """The tensors with one of vLLM's tags, `weights` or `kv_cache`. The driver counts their size against one unit."""

    def __init__(self, unit: str, tag: str, tensors: Iterable[torch.Tensor]) -> None:
        self.unit = unit
        self.tag = tag
        # Tied weights are one buffer, and the layers' caches may be views of one.
        storages = {tensor.untyped_storage().data_ptr(): tensor.untyped_storage() for tensor in tensors}
        self.buffers = [torch.empty(0, dtype=torch.uint8).set_(storage) for storage in storages.values()]
        self.size: int = sum(buffer.nbytes for buffer in self.buffers)
        self.on_host: list[torch.Tensor] = []
        self._handle: int | None = None
        self.acquire()

    def sleep(self, keep_contents: bool) -> None:
        if self._handle is not None:
            if keep_contents:
                self.offload()
            self.erase()
            self.release()

    def wake(self) -> None:
        self.acquire()
        self.restore()

    def offload(self) -> None:
        self.on_host = [buffer.clone() for buffer in self.buffers]

    def erase(self) -> None:
        """Zero the buffers, because a real device gives fresh pages when it wakes."""
        for buffer in self.buffers:
            buffer.zero_()

    def release(self) -> None:
        if self._handle is not None:
            driver.free(self._handle)
            self._handle = None

    def acquire(self) -> None:
        """Allocate the memory. Raises `OutOfMemoryError` if another process has taken it in the meantime."""
        if self._handle is None:
            self._handle = driver.allocate(self.unit, self.size, self.tag)

    def restore(self) -> None:
        """Copy back what was offloaded, if anything was."""
        for buffer, contents in zip(self.buffers, self.on_host, strict=False):
            buffer.copy_(contents)
        self.on_host = []
