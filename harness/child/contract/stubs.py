"""Replaces modules and attributes with the stubs that a matrix (a YAML file of tests) declares.

A stub's declaration is a `StubSpec`. The stub is `missing` (absent), a plain `value`, or a callable that `returns`
data, `makes` (returns) another stub, or `raises`. `has` declares its attributes, which are stubs too.
"""

from __future__ import annotations

import importlib
import importlib.machinery
import pkgutil
import sys
import types
from typing import Any

from ..protocol.contract import StubSpec

calls: list[str] = []
"""Every call of a stub so far, written as Python source. A test can check it under the name `calls`."""


class CallableStub:
    """An object that records each call, and then returns or raises what the matrix declares."""

    def __init__(self, name: str, declared: StubSpec) -> None:
        self.__name = name
        self.__declared = declared
        raises = declared.raises
        # Resolve the exception's class now. Otherwise a misspelt name would raise inside the plugin's code, and look
        # like its fault.
        self.__error = pkgutil.resolve_name(raises)(declared.message) if raises else None
        if raises and not isinstance(self.__error, BaseException):
            raise TypeError(f"the stub {name} cannot raise {raises}, which is not an exception class")
        self.__made = CallableStub(f"{name}()", declared.makes) if declared.makes else None
        _add_attributes(self, f"{name}.", declared)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        arguments = [*map(repr, args), *(f"{key}={value!r}" for key, value in kwargs.items())]
        calls.append(f"{self.__name}({', '.join(arguments)})")
        if self.__error:
            raise self.__error
        return self.__made or self.__declared.returns

    def __repr__(self) -> str:
        return f"<stub {self.__name}>"


def install(stubs: dict[str, StubSpec]) -> None:
    """Install stubs by name: `module` for a module, and `module:attribute` for an attribute.

    Modules are installed first, because importing an attribute's module may need them.
    """
    for name in sorted(stubs, key=lambda name: (":" in name, name)):
        module, _, path = name.partition(":")
        if path:
            owner, _, attribute = path.rpartition(".")
            _replace(pkgutil.resolve_name(f"{module}:{owner}"), attribute, name, stubs[name])
        else:
            _install_module(name, stubs[name])


def _add_attributes(owner: object, prefix: str, declared: StubSpec) -> None:
    for attribute, inner in declared.has.items():
        _replace(owner, attribute, prefix + attribute, inner)


def _replace(owner: object, attribute: str, name: str, declared: StubSpec) -> None:
    if not declared.missing:
        setattr(owner, attribute, declared.value if declared.is_value else CallableStub(name, declared))
    elif hasattr(owner, attribute):
        delattr(owner, attribute)


def _install_module(name: str, declared: StubSpec) -> None:
    """Put a stub module into `sys.modules`, or make its import fail. Missing parent packages become empty stubs."""
    for loaded in [each for each in sys.modules if each.startswith(f"{name}.")]:
        del sys.modules[loaded]
    parent, _, last = name.rpartition(".")
    if declared.missing:
        sys.modules[name] = None  # type: ignore[assignment]
        if sys.modules.get(parent):
            vars(sys.modules[parent]).pop(last, None)
        return
    module = sys.modules[name] = types.ModuleType(name)
    module.__spec__ = importlib.machinery.ModuleSpec(name, None, is_package=True)
    module.__path__ = []
    _add_attributes(module, f"{name}:", declared)
    if parent:
        try:
            importlib.import_module(parent)
        except ModuleNotFoundError as error:
            if not f"{parent}.".startswith(f"{error.name}."):
                raise
            _install_module(parent, StubSpec())
            sys.modules[name] = module
        setattr(sys.modules[parent], last, module)
