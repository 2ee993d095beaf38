"""A simulated accelerator: an out-of-tree vLLM platform that computes on the CPU and records its graphs in software.

vLLM calls `register`, which names the class in `platform`. That class names the `worker` and the backends in
`attention`. The worker installs the graphs with `runtime` and the kernels with `kernels`, and gets its memory from the
`driver`. vllm-matrix finds the simulated hardware through `device`. README.md lists every file.
"""

import os


def register() -> str:
    """vLLM's platform plugin entry point. It runs before vLLM looks for Triton."""
    # vLLM's model runners prepare their inputs with Triton kernels. Without a GPU, those need Triton's interpreter.
    os.environ["TRITON_INTERPRET"] = "1"
    # vLLM turns Triton off if it finds no GPU driver, unless the GPUs are hidden (vllm/triton_utils/importing.py).
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    return "simchip.platform.SimchipPlatform"
