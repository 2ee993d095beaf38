"""A simulated accelerator: an out-of-tree vLLM platform that computes on the host, with graphs in software."""

import os


def register() -> str:
    """vLLM's platform plugin entry point. It runs before vLLM looks for Triton."""
    # vLLM's runners keep their books with Triton kernels, which here run in Triton's interpreter.
    os.environ["TRITON_INTERPRET"] = "1"
    # vLLM keeps Triton without a driver only if the GPUs are hidden (vllm/triton_utils/importing.py).
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    return "simchip.platform.SimchipPlatform"
