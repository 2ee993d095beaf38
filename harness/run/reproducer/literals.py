"""Data as Python source. Whatever a user or an engine wrote stays a string in it, and holds no secret."""

from __future__ import annotations

from collections.abc import Callable, Mapping


class Code(str):
    """Text that is source already."""


class Literals:
    def __init__(self, mask: Callable[[str], str]) -> None:
        self._mask = mask

    def __call__(self, value: object) -> str:
        match value:
            case Code():
                return value
            case str():
                return repr(self._mask(value))
            case Mapping():
                return "{" + ", ".join(f"{self(key)}: {self(item)}" for key, item in value.items()) + "}"
            case list():
                return "[" + ", ".join(map(self, value)) + "]"
            case tuple():
                return "(" + ", ".join(map(self, value)) + "," * (len(value) == 1) + ")"
            case float() if not -float("inf") < value < float("inf"):
                return f"float('{value}')"
        return repr(value)

    def call(self, function: str, *args: object, **keywords: object) -> Code:
        given = [*map(self, args), *(f"{name}={self(value)}" for name, value in keywords.items())]
        return Code(f"{function}({', '.join(given)})")

    def filled(self, code: str, *values: object) -> Code:
        return Code(code.format(*map(self, values)))

    def table(self, name: str, entries: Mapping[str, object]) -> str:
        """A dictionary with one entry to a line."""
        return "".join([f"{name} = {{\n", *(f"    {self(key)}: {self(item)},\n" for key, item in entries.items()), "}"])
