"""Builds an engine, and calls back when vLLM has resolved its configuration but has not yet loaded the model.

vLLM has no hook for that moment, so this module wraps `EngineArgs.create_engine_config`. The callback thus sees the
very configuration that the engine is built with.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, TypeVar

from . import unknown_arguments
from .limits import Limits
from .protocol.wire import Arguments

T = TypeVar("T")


class StopBeforeBuild(BaseException):
    """A callback raises this to stop before the engine is built. vLLM's `except Exception` blocks do not catch it."""


class _LimitsChanged(BaseException):
    """Starts again with other limits. Only the resolved configuration shows, for example, that a model takes images."""


def construct(
    build: Callable[[Arguments], T],
    kwargs: Arguments,
    chooser: Limits | None,
    on_resolved: Callable[[Any, Arguments], None],
    serving: bool = False,
) -> T:
    """Return `build(arguments)`, and call `on_resolved(config, arguments)` as soon as vLLM has its configuration.

    The arguments are `kwargs`, which come from the test, and the limits that `chooser` adds for settings such as
    `max_model_len`. A limit must never make vLLM refuse a test that would work, so `build` is called again without any
    limit that vLLM objects to. For example, a model may have a shorter context than the default limit, and a platform
    may have no chunked prefill.
    `serving` says that `build` gives the arguments to `vllm serve`.
    """
    from vllm.engine.arg_utils import EngineArgs

    unknown_arguments.check_keys(kwargs, serving)
    original_create = EngineArgs.create_engine_config
    limits = chooser.at_first() if chooser else {}
    resolved = []

    def create_and_report(self: Any, *args: Any, **options: Any) -> Any:
        config = original_create(self, *args, **options)
        if chooser and (refined := chooser.refined(limits, config)) != limits:
            limits.update(refined)
            raise _LimitsChanged
        scheduler = config.scheduler_config
        chunked = getattr(scheduler, "chunked_prefill_enabled", scheduler.enable_chunked_prefill)
        small = scheduler.max_num_batched_tokens < config.model_config.max_model_len
        if "max_num_batched_tokens" in limits and small and not chunked:
            raise ValueError("max_num_batched_tokens cannot be small without chunked prefill")
        EngineArgs.create_engine_config = original_create
        resolved.append(config)
        on_resolved(config, {**kwargs, **limits})
        return config

    EngineArgs.create_engine_config = create_and_report
    while True:
        try:
            return build(copy.deepcopy({**kwargs, **limits}))
        except _LimitsChanged:
            continue
        except (ValueError, TypeError) as error:
            if resolved:
                raise
            unknown_arguments.explain(error, kwargs, serving)
            # Pydantic's errors quote every argument, so look only at the validator's own message.
            message = str(error).split("[type=")[0]
            refused = [name for name in ("max_num_batched_tokens", *limits) if name in limits and name in message]
            if not (refused and isinstance(error, ValueError)):
                raise
            name = refused[0]
            print(f"vllm-matrix: trying again without {name}={limits.pop(name)}: {message.strip()}")
