"""Has vLLM resolve its configuration, and builds no engine.

The script that reproduces a failed `stage: config` test uses this in place of the class that drives an engine.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from harness.child.protocol.wire import Arguments


class ConfigurationResolved(BaseException):
    """Stops vLLM before it builds an engine. It is no `Exception`, so that no handler in vLLM catches it."""


class ConfigurationOnly:
    def __init__(self, arguments: Arguments) -> None:
        """`LLM` converts some arguments before it resolves them, so the real call is made and then stopped."""
        from vllm import LLM
        from vllm.engine.arg_utils import EngineArgs

        def resolve_and_stop(*args: Any, **kwargs: Any) -> None:
            self.vllm_config = resolve(*args, **kwargs)
            raise ConfigurationResolved

        resolve, EngineArgs.create_engine_config = EngineArgs.create_engine_config, resolve_and_stop
        with contextlib.suppress(ConfigurationResolved):
            LLM(**arguments)

    def call_workers(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """There are no workers, but this object has a `vllm_config` as a worker does."""
        return [function(self, *args)]

    def close(self) -> None:
        pass
