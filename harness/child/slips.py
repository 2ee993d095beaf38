"""Names among a case's arguments that the vLLM at hand does not have."""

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

# Python's words for a call, and argparse's for `vllm serve`.
_UNKNOWN = re.compile(r"unexpected keyword argument '(\w+)'|unrecognized arguments")


def check_keys(arguments: Arguments, serving: bool) -> None:
    """`vllm.LLM` drops a key that its nested configurations lack without a word, and the case would pass untested."""
    if inner := list(_inner(arguments)):
        raise UnknownArgument("; ".join([*_outer(arguments, serving), *inner]))


def explain(error: Exception, arguments: Arguments, serving: bool) -> None:
    """vLLM stops at the first argument that it lacks. If that is the error, raise one that names them all.

    They are looked for only now, since a vendor's wrapper may take arguments that no signature shows.
    """
    said = _UNKNOWN.search(str(error))
    if said and (outer := list(_outer(arguments, serving, refused=said[1]))):
        raise UnknownArgument(f"{'; '.join(outer)} ({error})") from None


def _outer(arguments: Arguments, serving: bool, refused: str | None = None) -> Iterator[str]:
    from vllm import LLM
    from vllm.engine.arg_utils import EngineArgs

    of_the_server = optional(_server_options) or set()
    of_the_llm = {*inspect.signature(LLM.__init__).parameters, *_keys(EngineArgs)} - {"self", "kwargs"}
    known = (of_the_server if serving else of_the_llm) - {refused}
    unknown = [name for name in arguments if name not in known]
    if servers := [repr(name) for name in unknown if name in of_the_server]:
        yield f"only `vllm serve` takes {', '.join(servers)}: leave out, or set 'entrypoint: server'"
    yield from (_lacks(name, name, known) for name in unknown if name not in of_the_server)


def _inner(arguments: Arguments, above: str = "") -> Iterator[str]:
    for name, value in arguments.items():
        if isinstance(value, dict) and (known := _keys(_configuration(name))):
            yield from (_lacks(f"{above}{name}.{key}", key, known) for key in value if key not in known)
            yield from _inner(value, f"{above}{name}.")


def _configuration(name: str) -> Any:
    """The class of an argument such as `kv_transfer_config`, if vLLM has one of that name."""
    classes = vars(importlib.import_module("vllm.config"))
    wanted = name.replace("_", "") if name.endswith("_config") else None
    return next((value for key, value in classes.items() if key.lower() == wanted), None)


def _keys(configuration: Any) -> set[str]:
    """With those that only its constructor takes."""
    if not dataclasses.is_dataclass(configuration):
        return set()
    return {name for name, field in configuration.__dataclass_fields__.items() if field.init}


def _server_options() -> set[str]:
    from .drivers.server.command import new_parser

    return {action.dest for action in new_parser()._actions}


def _lacks(shown: str, name: str, known: Collection[str]) -> str:
    near = difflib.get_close_matches(name, sorted(known), n=1, cutoff=0)
    return f"this vLLM has no {shown!r}" + (f" (the nearest is {near[0]!r})" if near else "")
