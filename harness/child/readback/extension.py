"""The worker extension. Only vLLM imports this module, in each worker's process, as it makes the worker."""

from __future__ import annotations

import importlib
import os
import pkgutil
from pathlib import Path
from typing import Any

from ..adapter import USER_EXTENSION
from ..protocol import wire
from ..protocol.engine import Worker
from . import backends, layers, model
from .activity import Recorder
from .configuration import read_configuration
from .optional import optional

_Base: Any = pkgutil.resolve_name(os.environ[USER_EXTENSION]) if USER_EXTENSION in os.environ else object
_recorder = Recorder()
_counters_after_build: dict[str, int] = {}
_trace: list[dict[str, Any]] = []


class Extension(_Base):  # type: ignore[misc]
    """vLLM mixes this into its worker class, and `collective_rpc` calls it by name."""

    def matrix_watch(self) -> None:
        # Taken now, since the first request for logprobs compiles a function of the sampler.
        _counters_after_build.update(optional(model.counters) or {})
        _recorder.watch(self)

    def matrix_read_back(self, folder: str | None) -> str:
        """Returns text, because vLLM's own transport takes no class of ours."""
        worker: Any = self
        reading = Worker(
            configuration=optional(lambda: read_configuration(worker.vllm_config)),
            loaded=model.loaded_settings(worker),
            backends=optional(backends.of_model, worker),
            drafter_backends=optional(backends.of_drafter, worker),
            proposer=optional(lambda: type(backends.drafter_of(worker)).__name__),
            flash_attn_version=optional(backends.flash_attn_version, worker),
            compiled_by=optional(model.compiled_by, worker),
            counters=_counters_after_build or None,
            activity=_recorder.report(),
            held_bytes=optional(model.held_bytes, worker),
            peak_bytes=optional(model.peak_bytes),
        )
        text = wire.encode(reading).decode()
        if folder:
            Path(folder, f"worker-{os.getpid()}.json").write_text(text)
        return text

    def matrix_trace(self) -> None:
        global _trace
        _trace = layers.trace(model.model_of(self))

    def matrix_save_trace(self, folder: str) -> None:
        import torch

        torch.save(_trace, Path(folder, f"{os.getpid()}.pt"))


def _listen_before_capture(module: str) -> None:
    """An extension may override nothing, so this wraps the last call that a worker gets before it captures.

    Listening at import would be too early: a vendor may put its graph class in place as it starts its device.
    """
    wrapper = importlib.import_module(module).WorkerWrapperBase
    initialize = wrapper.initialize_from_config

    def listening(*args: Any, **kwargs: Any) -> Any:
        optional(_recorder.listen)
        return initialize(*args, **kwargs)

    wrapper.initialize_from_config = listening


# The second is where vLLM 0.11.0 has that class.
for _module in ("vllm.v1.worker.worker_base", "vllm.worker.worker_base"):
    optional(_listen_before_capture, _module)
