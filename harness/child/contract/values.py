"""Holds the named values of a contract case, and resolves the matrix's references to them, such as `$result.0`.

A contract case is a test that calls a plugin's code without building an engine. The matrix is its YAML file.
"""

from __future__ import annotations

import contextlib
import enum
import functools
import importlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..protocol.contract import CallSpec

MAX_DEPTH = 16
"""How many levels of nested lists and mappings `plain` converts."""


class Scope:
    """The values that a contract case has so far, such as `platform`, `config` and `result`."""

    def __init__(self) -> None:
        self.names: dict[str, Any] = {}

    def read(self, path: str) -> Any:
        """Return the value at a path of the form `name.attribute.0` or `module:attribute`."""
        start, keys = self._start(path)
        return functools.reduce(_child, keys, start)

    def assign(self, path: str, value: Any) -> None:
        """Set the value at a path, which must already exist."""
        start, (*keys, last) = self._start(path)
        owner = functools.reduce(_child, keys, start)
        _child(owner, last)  # Raises for a misspelt name, which would otherwise be set with no effect.
        if isinstance(owner, (dict, list)):
            owner[last if isinstance(owner, dict) else int(last)] = self.fill(value)  # type: ignore[index]
        else:
            setattr(owner, last, self.fill(value))

    def fill(self, data: Any) -> Any:
        """Return `data` with each string that starts with `$` replaced by the value that it names. `$$` gives a `$`."""
        if isinstance(data, dict):
            return {key: self.fill(value) for key, value in data.items()}
        if isinstance(data, list):
            return [self.fill(item) for item in data]
        if isinstance(data, str) and data.startswith("$"):
            return data[1:] if data.startswith("$$") else self.read(data[1:])
        return data

    def bind(self, call: CallSpec, stack: contextlib.ExitStack) -> Callable[[], Any]:
        """Resolve a call's target and arguments, and return a function that makes the call.

        `call.within` names a context manager to make the call in. It is entered on `stack`.
        """
        target = self.fill(call.target)
        if not callable(target):
            raise TypeError(f"the target {call.target} is {target!r}, which cannot be called")
        bound = functools.partial(target, *self.fill(call.args), **self.fill(call.kwargs))
        if call.within:
            stack.enter_context(self.fill(call.within))
        return bound

    def call_each(self, calls: dict[str, CallSpec]) -> None:
        """Make the calls in order, and keep each result under its name."""
        for name, call in calls.items():
            with contextlib.ExitStack() as stack:
                self.names[name] = self.bind(call, stack)()

    def _start(self, path: str) -> tuple[Any, list[str]]:
        """Return the module or named value that a path starts at, and the rest of the path."""
        module, colon, attributes = path.partition(":")
        if colon and all(part.isidentifier() for part in f"{module}.{attributes.split('.')[0]}".split(".")):
            return importlib.import_module(module), attributes.split(".")
        name, *keys = path.split(".")
        return self.names[name], keys


def _child(owner: Any, key: str) -> Any:
    """Return the item or attribute of `owner` that `key` names."""
    if isinstance(owner, Mapping) and key in owner:
        return owner[key]
    if isinstance(owner, Sequence) and key.lstrip("-").isdigit():
        return owner[int(key)]
    value = getattr(owner, key)
    if value is None and not inspect.ismodule(owner):
        try:
            inspect.getattr_static(owner, key)
        except AttributeError:  # vLLM's `Platform.__getattr__` returns None for any unknown name.
            raise AttributeError(f"{type(owner).__name__} has no attribute {key!r}") from None
    return value


def plain(value: Any, depth: int = 0) -> Any:
    """Return a value as a matrix would write it: a tuple as a list, an enum by name, a class by path, else `repr`."""
    if isinstance(value, enum.Enum):
        return value.name
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, type):
        return f"{value.__module__}.{value.__qualname__}"
    if isinstance(value, (list, tuple)) and depth < MAX_DEPTH:
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, Mapping) and depth < MAX_DEPTH:
        return {str(plain(key)): plain(item, depth + 1) for key, item in value.items()}
    return repr(value)
