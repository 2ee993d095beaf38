"""Says whether this process has begun to use a device, and whether a fork of it would behave like a new process."""

from __future__ import annotations

import ctypes
import os
import re
import sys
import threading
from pathlib import Path

RUNTIMES = ("cuda", "xpu", "npu", "mlu", "vacc")
"""The modules of torch that are checked, as in `torch.cuda`. Vendors' plugins add the last three to torch. `why_unsafe`
also notices any other runtime, by the file in `/dev` that it opens."""
_HARMLESS_DEV_FILE = re.compile(r"/dev/(null|zero|u?random|tty|pts/|shm/)")
# NVML, NVIDIA's library for monitoring, opens these when torch or vLLM counts the cards. vLLM itself forks its engine
# core with them open, as long as CUDA has not been initialised.
_OPENED_BY_NVML = re.compile(r"/dev/nvidia(ctl|\d+|-uvm|-caps/.+)$")
_CUDA_ERROR_NOT_INITIALIZED = 3


def started_runtime() -> str | None:
    """Return the name of a device runtime that torch has started in this process, if there is one."""
    torch = vars(sys.modules["torch"]) if "torch" in sys.modules else {}
    return next((name for name in RUNTIMES if getattr(torch.get(name), "is_initialized", bool)()), None)


def why_unsafe() -> str | None:
    """Return why a fork of this process might behave differently from a new process, or None if it is safe.

    Call it after importing vLLM and its plugins.
    """
    if runtime := started_runtime():
        return f"importing started the {runtime} runtime"
    if _cuda_driver_is_initialised():
        return "importing initialised the CUDA driver"
    for descriptor in Path("/proc/self/fd").glob("*"):
        target = str(descriptor.resolve())
        if target.startswith("/dev/") and not (_HARMLESS_DEV_FILE.match(target) or _OPENED_BY_NVML.match(target)):
            return f"importing opened {target}"
    if threading.active_count() > 1:
        return "importing started a thread"
    return None


def _cuda_driver_is_initialised() -> bool:
    """If this process has called `cuInit`, its forks cannot use CUDA.

    Torch does not know of every such call, so the driver itself is asked.
    """
    try:
        driver = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except OSError:  # This process has not loaded the driver.
        return False
    return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) != _CUDA_ERROR_NOT_INITIALIZED)
