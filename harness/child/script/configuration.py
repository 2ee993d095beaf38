"""A script that stops once vLLM has resolved its configuration."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any


def build(arguments: dict[str, Any]) -> Any:
    """`LLM` converts some arguments before they are resolved, so it is stopped on its way to an engine."""
    from vllm import LLM
    from vllm.engine.arg_utils import EngineArgs

    class Resolved(BaseException):
        pass

    def stop(*args: Any, **kwargs: Any) -> None:
        raise Resolved(resolve(*args, **kwargs))

    resolve, EngineArgs.create_engine_config = EngineArgs.create_engine_config, stop
    try:
        return LLM(**arguments)
    except Resolved as resolved:
        return SimpleNamespace(vllm_config=resolved.args[0])


def ask_workers(engine: Any, function: Callable[..., Any], *args: Any) -> list[Any]:
    return [function(engine, *args)]
