"""Runs the statement in its argument, and prints what `why_unsafe` then says, and whether a fork can use the GPU."""

import ctypes
import json
import os
import sys
from pathlib import Path

import pynvml
import torch

from harness.child import fork_safety

exec(sys.argv[1], {"torch": torch, "pynvml": pynvml, "ctypes": ctypes})
opened = {str(each.resolve()) for each in Path("/proc/self/fd").glob("*")}
unsafe = fork_safety.why_unsafe()
codes = []
for _ in range(2):  # A fork server forks again after its first fork has used the GPU.
    if not (pid := os.fork()):
        try:
            pynvml.nvmlInit()
            assert pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(0)).total
            assert torch.ones(8, device="cuda").sum().item() == 8
            os._exit(0)
        finally:
            os._exit(1)
    codes.append(os.waitpid(pid, 0)[1])
print(json.dumps([sorted(path for path in opened if "/dev/nvidia" in path), unsafe, not any(codes)]))
