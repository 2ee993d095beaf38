"""A variant of the worker whose model cannot be looked into, as on a platform that computes outside torch.

`SIMCHIP_OPAQUE=1` chooses it. It computes what the ordinary worker does, but its model runner shows no torch module, no
attention groups and no KV cache. So vllm-matrix has only the output to go by.
"""

from __future__ import annotations

from typing import Any

from vllm.v1.worker.worker_base import CompilationTimes

from simchip.worker import SimchipWorker

_HIDDEN = ("model", "attn_groups", "kv_cache_config")


class Program:
    """Stands for a model that a vendor's compiler has turned into a program for its device."""


class OpaqueRunner:
    """Passes everything on to one of vLLM's model runners, except for questions about the model."""

    def __init__(self, runner: Any) -> None:
        self._runner = runner

    def get_model(self) -> Program:
        return Program()

    def __getattr__(self, name: str) -> Any:
        if name in _HIDDEN:
            raise AttributeError(f"simchip's opaque model runner has no {name!r}")
        return getattr(self._runner, name)


class OpaqueWorker(SimchipWorker):
    def compile_or_warm_up_model(self) -> CompilationTimes:
        """This is the last step of the build. Until it is done, vLLM's own worker needs the real runner."""
        times = super().compile_or_warm_up_model()
        self.model_runner = OpaqueRunner(self.model_runner)
        return times
