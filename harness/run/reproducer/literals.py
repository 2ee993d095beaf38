"""Turns data into Python source. Whatever a user or an engine wrote stays inside a string, with its secrets masked.

The source goes into a script that reproduces a failed test. The `Bundle` collects the functions and classes that are
copied into that script.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

from harness.models import FetchedModels
from harness.run.reproducer.bundle import Bundle


class Code(str):
    """Text that is source already."""


class Literals:
    def __init__(self, mask: Callable[[str], str], bundle: Bundle, models: FetchedModels) -> None:
        self.bundle = bundle
        self._mask = mask
        self._models = models

    def __call__(self, value: Any) -> str:
        """Source that evaluates to the value. A function or a class that it needs is added to the bundle."""
        match value:
            case Code():
                return value
            case str() if (model := self._models.by_folder.get(value)) and model.recipe:
                # That folder is on this machine only, so the script calls the function in `recipe` to get the model.
                return self.call(*model.recipe)
            case str():
                return repr(self._mask(value))
            case Mapping():
                return "{" + ", ".join(f"{self(key)}: {self(item)}" for key, item in value.items()) + "}"
            case list():
                return "[" + ", ".join(map(self, value)) + "]"
            case tuple():
                return "(" + ", ".join(map(self, value)) + "," * (len(value) == 1) + ")"
            case float() if not math.isfinite(value):
                return f"float('{value}')"
            case _ if callable(value):
                return self.bundle.add(value)
            case _ if dataclasses.is_dataclass(value):
                return self.call(type(value), **_fields_without_defaults(value))
        return repr(value)

    def call(self, function: str | Callable[..., Any], /, *args: object, **keywords: object) -> Code:
        """The source of a call. `function` is a function, a class, or source."""
        arguments = [*map(self, args), *(f"{name}={self(value)}" for name, value in keywords.items())]
        return Code(f"{function if isinstance(function, str) else self(function)}({', '.join(arguments)})")

    def lines(self, items: list[Any]) -> Code:
        """A list with one item on each line."""
        return Code("".join(["[\n", *(f"    {self(item)},\n" for item in items), "]"]))

    def table(self, name: str, entries: Mapping[str, object]) -> str:
        """The assignment of a dictionary with one entry on each line."""
        return "".join([f"{name} = {{\n", *(f"    {self(key)}: {self(item)},\n" for key, item in entries.items()), "}"])


def _fields_without_defaults(value: Any) -> dict[str, Any]:
    def default_of(field: dataclasses.Field[Any]) -> Any:
        return field.default if field.default_factory is dataclasses.MISSING else field.default_factory()

    fields = dataclasses.fields(value)
    return {each.name: getattr(value, each.name) for each in fields if getattr(value, each.name) != default_of(each)}
