"""Finds out whether this release of vLLM still has the internals without which no result can be trusted.

A vendor's own model runner may lack any of them, and its settings are then only unverified. But if vLLM's own runner
lacks one, vLLM has changed. The other readings might then be wrong too, and would be held against the device.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..exceptions import UnreadableVllm
from ..protocol.engine import Platform
from ..protocol.readback import Worker
from . import backends, model
from .configuration import read_configuration

_READERS: dict[str, Callable[[Any], object]] = {
    "the configuration": lambda worker: read_configuration(worker.vllm_config),
    "the attention backend": backends.of_model,
    "the data type": model.loaded_dtype,
    "the compile mode": model.compiled_by,
}


def read_errors(worker: Any) -> dict[str, str]:
    """Return the error for each essential thing that cannot be read from this worker."""
    errors = {}
    for what, read in _READERS.items():
        try:
            read(worker)
        except Exception as error:
            errors[what] = f"{type(error).__name__}: {error}"
    return errors


def has_vllms_runner(worker: Any) -> bool:
    """If the worker has no `model_runner` at all, its own class decides."""
    module = type(getattr(worker, "model_runner", worker)).__module__
    # The TPU runner of vLLM 0.11 is built like a vendor's, and has no attention groups.
    return module.startswith("vllm.") and "tpu" not in module


def require_readable(platform: Platform, workers: Sequence[Worker]) -> None:
    """Raise `UnreadableVllm` if something essential could not be read from code that is vLLM's own."""
    if platform.in_tree and not workers:
        raise UnreadableVllm("its workers do not answer the harness's worker extension")
    for worker in workers:
        problems = [f"{what} ({error})" for what, error in worker.read_errors.items()]
        problems += ["the scheduler's steps"] if worker.activity.steps is None else []
        if problems and worker.has_vllms_runner:
            raise UnreadableVllm(f"its workers do not show {' or '.join(problems)}")
