"""Finds the names among a test's engine arguments that the installed vLLM does not have."""

from __future__ import annotations

import dataclasses
import difflib
import importlib
import inspect
import re
from collections.abc import Collection, Iterator
from typing import Any

from .exceptions import UnknownArgument
from .protocol.wire import Arguments
from .readback.optional import optional

# The first is Python's message for a call of `vllm.LLM`, and the second is argparse's for `vllm serve`.
_UNKNOWN = re.compile(r"unexpected keyword argument '(\w+)'|unrecognized arguments")


def check_keys(arguments: Arguments, serving: bool) -> None:
    """Raise `UnknownArgument` if a nested configuration, such as `compilation_config`, has an unknown key.

    `vllm.LLM` silently drops such a key, so the test would pass without testing it. `serving` says that the arguments
    are for `vllm serve`.
    """
    if inner := list(_unknown_nested(arguments)):
        raise UnknownArgument("; ".join([*_unknown_top_level(arguments, serving), *inner]))


def explain(error: Exception, arguments: Arguments, serving: bool) -> None:
    """If `error` is vLLM's complaint about an unknown argument, raise an `UnknownArgument` that names them all.

    vLLM stops at the first one. Top-level names are not checked before vLLM has complained, because a vendor's wrapper
    may accept arguments that no signature shows.
    """
    match = _UNKNOWN.search(str(error))
    if match and (outer := list(_unknown_top_level(arguments, serving, refused=match[1]))):
        raise UnknownArgument(f"{'; '.join(outer)} ({error})") from None


def _unknown_top_level(arguments: Arguments, serving: bool, refused: str | None = None) -> Iterator[str]:
    """Yield a message for each unknown name. `refused` is a name that vLLM itself has called unknown."""
    from vllm import LLM
    from vllm.engine.arg_utils import EngineArgs

    server_options = optional(_server_options) or set()
    llm_arguments = {*inspect.signature(LLM.__init__).parameters, *_keys(EngineArgs)} - {"self", "kwargs"}
    valid_names = (server_options if serving else llm_arguments) - {refused}
    unknown = [name for name in arguments if name not in valid_names]
    if server_only := [repr(name) for name in unknown if name in server_options]:
        yield f"only `vllm serve` takes {', '.join(server_only)}: leave out, or set 'entrypoint: server'"
    yield from (_message(name, name, valid_names) for name in unknown if name not in server_options)


def _unknown_nested(arguments: Arguments, prefix: str = "") -> Iterator[str]:
    """Yield a message for each unknown key of a nested configuration. `prefix` is the path to `arguments`."""
    for name, value in arguments.items():
        if isinstance(value, dict) and (valid_names := _keys(_configuration(name))):
            yield from (_message(f"{prefix}{name}.{key}", key, valid_names) for key in value if key not in valid_names)
            yield from _unknown_nested(value, f"{prefix}{name}.")


def _configuration(name: str) -> Any:
    """Return the class for an argument such as `kv_transfer_config`, or None if vLLM has no class of that name."""
    classes = vars(importlib.import_module("vllm.config"))
    class_name = name.replace("_", "") if name.endswith("_config") else None
    return next((value for key, value in classes.items() if key.lower() == class_name), None)


def _keys(configuration: Any) -> set[str]:
    """Return the names that a dataclass's constructor takes, including `InitVar` fields."""
    if not dataclasses.is_dataclass(configuration):
        return set()
    return {name for name, field in configuration.__dataclass_fields__.items() if field.init}


def _server_options() -> set[str]:
    from .drivers.server.command import new_parser

    return {action.dest for action in new_parser()._actions}


def _message(shown: str, name: str, valid_names: Collection[str]) -> str:
    near = difflib.get_close_matches(name, sorted(valid_names), n=1, cutoff=0)
    return f"this vLLM has no {shown!r}" + (f" (the nearest is {near[0]!r})" if near else "")
