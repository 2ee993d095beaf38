"""Stops vLLM at the moment when it has resolved its configuration, inside the very call that builds the engine."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, TypeVar

from . import slips
from .adapter import CONTEXT, IMAGE_CONTEXT
from .protocol.wire import Arguments
from .readback.configuration import tasks_of

T = TypeVar("T")


class StopBeforeBuild(BaseException):
    """Raised by a callback that wants no engine. No handler in vLLM catches it."""


class _NoRoomForAnImage(BaseException):
    """Only the resolved configuration tells that a model takes images."""


def construct(
    build: Callable[[Arguments], T],
    kwargs: Arguments,
    limits: dict[str, int],
    on_resolved: Callable[[Any, Arguments], None],
    serving: bool = False,
) -> T:
    """Call `build`, and within it `on_resolved(config, arguments)`.

    `limits` are the harness's own arguments. They must never turn a working case into a refusal, so one that vLLM
    objects to is dropped: a model may have a shorter context, and a platform may have no chunked prefill.
    `serving` says that `build` gives the arguments to `vllm serve`.
    """
    from vllm.engine.arg_utils import EngineArgs

    slips.check_keys(kwargs, serving)
    create = EngineArgs.create_engine_config
    limits = dict(limits)
    resolved = []

    def creating(self: Any, *args: Any, **options: Any) -> Any:
        config = create(self, *args, **options)
        if limits.get("max_model_len") == CONTEXT and "image" in tasks_of(config.model_config):
            raise _NoRoomForAnImage
        scheduler = config.scheduler_config
        chunked = getattr(scheduler, "chunked_prefill_enabled", scheduler.enable_chunked_prefill)
        small = scheduler.max_num_batched_tokens < config.model_config.max_model_len
        if "max_num_batched_tokens" in limits and small and not chunked:
            raise ValueError("max_num_batched_tokens cannot be small without chunked prefill")
        EngineArgs.create_engine_config = create
        resolved.append(config)
        on_resolved(config, {**kwargs, **limits})
        return config

    EngineArgs.create_engine_config = creating
    while True:
        try:
            return build(copy.deepcopy({**kwargs, **limits}))
        except _NoRoomForAnImage:
            limits["max_model_len"] = IMAGE_CONTEXT
        except (ValueError, TypeError) as error:
            if resolved:
                raise
            slips.explain(error, kwargs, serving)
            # Pydantic's errors quote every argument, so look only at what the validator itself said.
            said = str(error).split("[type=")[0]
            blamed = [name for name in ("max_num_batched_tokens", *limits) if name in limits and name in said]
            if not (blamed and isinstance(error, ValueError)):
                raise
            print(f"vllm-matrix: trying again without {blamed[0]}={limits.pop(blamed[0])}: {said.strip()}")
