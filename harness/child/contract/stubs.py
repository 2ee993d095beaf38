"""Puts the stubs that a matrix declares in place of modules and attributes."""

from __future__ import annotations

import importlib
import importlib.machinery
import pkgutil
import sys
import types
from typing import Any

from ..protocol.contract import StubSpec

calls: list[str] = []
"""Every call of a stub, in order, as it would be written."""


class Stub:
    def __init__(self, name: str, declared: StubSpec) -> None:
        self.__name = name
        self.__declared = declared
        raises = declared.raises
        # Looked up now, or a misspelt type would raise an error of its own in the plugin's hands.
        self.__error = pkgutil.resolve_name(raises)(declared.message) if raises else None
        if raises and not isinstance(self.__error, BaseException):
            raise TypeError(f"the stub {name} cannot raise {raises}, which is no exception")
        self.__made = Stub(f"{name}()", declared.makes) if declared.makes else None
        _furnish(self, f"{name}.", declared)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        arguments = [*map(repr, args), *(f"{key}={value!r}" for key, value in kwargs.items())]
        calls.append(f"{self.__name}({', '.join(arguments)})")
        if self.__error:
            raise self.__error
        return self.__made or self.__declared.returns

    def __repr__(self) -> str:
        return f"<stub {self.__name}>"


def install(stubs: dict[str, StubSpec]) -> None:
    """Modules come first, since an attribute's owner may need them to import."""
    for name in sorted(stubs, key=lambda name: (":" in name, name)):
        module, _, path = name.partition(":")
        if path:
            owner, _, attribute = path.rpartition(".")
            _replace(pkgutil.resolve_name(f"{module}:{owner}"), attribute, name, stubs[name])
        else:
            _install_module(name, stubs[name])


def _furnish(owner: object, prefix: str, declared: StubSpec) -> None:
    for attribute, inner in declared.has.items():
        _replace(owner, attribute, prefix + attribute, inner)


def _replace(owner: object, attribute: str, name: str, declared: StubSpec) -> None:
    if not declared.missing:
        setattr(owner, attribute, declared.value if declared.is_value else Stub(name, declared))
    elif hasattr(owner, attribute):
        delattr(owner, attribute)


def _install_module(name: str, declared: StubSpec) -> None:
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
    _furnish(module, f"{name}:", declared)
    if parent:
        try:
            importlib.import_module(parent)
        except ModuleNotFoundError as error:
            if not f"{parent}.".startswith(f"{error.name}."):
                raise
            _install_module(parent, StubSpec())
            sys.modules[name] = module
        setattr(sys.modules[parent], last, module)
