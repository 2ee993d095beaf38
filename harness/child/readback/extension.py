"""The worker extension, through which the harness reads from vLLM's workers what they really ran.

Only vLLM imports this module. It does so in each worker's process, just before it creates the worker.

`optional(function, ...)` returns None if the function raises, because a vendor's worker may lack what is read here.
vLLM takes only one extension, so this one inherits from the user's, which `USER_EXTENSION` names in the environment.
"""

from __future__ import annotations

import importlib
import os
import pkgutil
from pathlib import Path
from typing import Any

from ..protocol import wire
from ..protocol.readback import Activity, Worker
from ..vllm_compat import USER_EXTENSION
from . import backends, essentials, features, layers, model, placement
from .activity import StepRecorder
from .configuration import read_configuration
from .optional import optional

_Base: Any = pkgutil.resolve_name(os.environ[USER_EXTENSION]) if USER_EXTENSION in os.environ else object
_recorder = StepRecorder()
_counters_after_build: dict[str, int] = {}
_trace: list[dict[str, Any]] = []


class Extension(_Base):  # type: ignore[misc]
    """vLLM mixes this into its worker class, and `collective_rpc` calls it by name."""

    def matrix_watch(self) -> None:
        """Start to record the worker's forward passes. Call it after the engine is built, before any request."""
        # Read the counters now: the first request for logprobs compiles part of the sampler, which adds to them.
        _counters_after_build.update(optional(model.counters) or {})
        _recorder.watch(self)

    def matrix_read_back(self, folder: str | None) -> str:
        """Return this worker's `Worker` message as JSON text, since vLLM's RPC cannot send the harness's classes.

        With `folder`, also write it to a file there, for callers that do not get every worker's return value.
        """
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
            features_in_use=features.in_use(worker),
            read_errors=essentials.read_errors(worker),
            has_vllms_runner=essentials.has_vllms_runner(worker),
            quantisation_methods=optional(model.quantisation_methods, worker),
            placement=optional(placement.of_worker, worker),
        )
        text = wire.encode(reading).decode()
        if folder:
            Path(folder, f"worker-{os.getpid()}.json").write_text(text)
        return text

    def matrix_new_steps(self) -> str:
        """Return an `Activity` as JSON text, with only the forward passes since the last call."""
        return wire.encode(Activity(_recorder.new_steps(), [], None)).decode()

    def matrix_forget_steps(self) -> None:
        _recorder.forget_steps()

    def matrix_trace(self) -> None:
        """Start to record the output of each layer."""
        global _trace
        _trace = layers.trace(model.model_of(self))

    def matrix_save_trace(self, folder: str) -> None:
        """Write the recorded outputs to a file in `folder` that is named after this process."""
        import torch

        torch.save(_trace, Path(folder, f"{os.getpid()}.pt"))


def _count_replays_before_capture(module: str) -> None:
    """Arrange for graph replays to be counted from just before the worker captures its graphs.

    vLLM does not let an extension override a worker's methods, so this wraps the last call that comes before capture.
    Doing it at import would be too early: a vendor may install its graph class as it initialises its device.
    """
    wrapper = importlib.import_module(module).WorkerWrapperBase
    initialize = wrapper.initialize_from_config

    def initialize_and_count(*args: Any, **kwargs: Any) -> Any:
        optional(_recorder.count_replays)
        return initialize(*args, **kwargs)

    wrapper.initialize_from_config = initialize_and_count


# vLLM 0.11.0 has `WorkerWrapperBase` in the second of these modules.
for _module in ("vllm.v1.worker.worker_base", "vllm.worker.worker_base"):
    optional(_count_replays_before_capture, _module)
