"""A plugin for real vLLM that registers two model classes by name, as vendors do. vLLM must inspect each of them.

`Healthy` can be imported anywhere. `NeedsTheEngine` has a planted fault: it can be imported only in a process that has
already imported `vllm.LLM`, as happens with a circular import. Each import adds a line to the file `PLANTED_TRACE`.
"""

import os
import sys
from pathlib import Path


def register():
    from vllm import ModelRegistry

    for name in ("Healthy", "NeedsTheEngine"):
        ModelRegistry.register_model(name, f"{__name__}:{name}")


def __getattr__(name):
    if name not in ("Healthy", "NeedsTheEngine"):
        raise AttributeError(name)
    with Path(os.environ["PLANTED_TRACE"]).open("a") as trace:
        print(name, "in a new process" if "-m" in sys.orig_argv else "in a fork", file=trace)
    if name == "NeedsTheEngine" and "vllm.entrypoints.llm" not in sys.modules:
        raise ImportError("planted: a circular import")
    from vllm.model_executor.models.llama import LlamaForCausalLM

    return LlamaForCausalLM
