"""Notices which of vLLM's functions draw the random tokens in a worker.

vLLM uses a fused kernel, such as FlashInfer's, only for some batches, and does not say when. A vendor's own sampler is
not noticed unless it replaces or calls one of these functions.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from .optional import optional

_FUSED = ("flashinfer_sample", "xpu_sample")
_FUNCTIONS = {
    "vllm.v1.sample.ops.topk_topp_sampler": (*_FUSED, "random_sample"),  # Model runner V1.
    "vllm.v1.worker.gpu.sample.sampler": (*_FUSED, "gumbel_sample"),  # Model runner V2.
}


def listen(worker: Any, on_call: Callable[[str], None]) -> None:
    """From now on, call `on_call` with the name of each sampling function that runs."""
    for module, names in _FUNCTIONS.items():
        for name in names:
            optional(_wrap, sys.modules.get(module), name, on_call)
    # Model runner V1 picks a method for its platform as it starts, such as `forward_cuda`, which may call the others.
    for name in ("forward", "aiter_sample"):
        optional(_wrap, optional(lambda: worker.model_runner.sampler.topk_topp_sampler), name, on_call)


def _wrap(owner: Any, name: str, on_call: Callable[[str], None]) -> None:
    function = getattr(owner, name)
    own_name = function.__name__

    @functools.wraps(function)
    def noticed(*args: Any, **kwargs: Any) -> Any:
        on_call(own_name)
        return function(*args, **kwargs)

    setattr(owner, name, noticed)
