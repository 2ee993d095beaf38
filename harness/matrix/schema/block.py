"""The base of every block in a matrix file, and field types that take what people type."""

from __future__ import annotations

import re
import reprlib
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from harness.matrix.vocabulary import unknown
from harness.matrix.yaml_file.source import Mistake

T = TypeVar("T")
# Plain characters, escaped punctuation and wildcards, which is all that `accept` writes.
_SURELY_VALID = re.compile(r"(?:[^\\*+?{\[()]|\\\W|\.[+*])*")


class Mistakes(ValueError):
    """Several at once, where a validator can raise only one error."""

    def __init__(self, found: list[Mistake]) -> None:
        super().__init__("; ".join(map(str, found)))
        self.found = found


def fold_keys(mapping: dict[str, Any]) -> dict[str, Any]:
    """Lower the keys' letter case, refusing two that then agree."""
    folded: dict[str, Any] = {}
    for key, value in mapping.items():
        if key.lower() in folded:
            raise Mistake(f"the key {key.lower()!r} is given twice", key)
        folded[key.lower()] = value
    return folded


class Block(BaseModel):
    """Keys are known and in any letter case. A key with nothing after it counts as not given."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, data: Any) -> Any:
        if data is None:
            return {}
        if not isinstance(data, dict):
            return data
        known = cls.model_fields
        # Raising here would hide the block's other mistakes. Pydantic refuses an unknown key, and hands back its value.
        tidy = {key: value if key in known else cls._unknown(key) for key, value in fold_keys(data).items()}
        return {key: value for key, value in tidy.items() if value is not None}

    @classmethod
    def _unknown(cls, key: str) -> Mistake:
        return Mistake(unknown("key", key, cls.model_fields))


def all_mistakes(error: ValueError) -> list[Mistake]:
    """What a validator or pydantic complained of, in the words and at the places that a matrix's author needs."""
    if isinstance(error, ValidationError):
        return [mistake for detail in error.errors() for mistake in _complaints(detail)]
    if isinstance(error, Mistakes):
        return error.found
    return [error if isinstance(error, Mistake) else Mistake(str(error))]


def first_mistake(error: ValidationError) -> Mistake:
    return all_mistakes(error)[0]


def _complaints(detail: Mapping[str, Any]) -> list[Mistake]:
    location = [step for step in detail["loc"] if not str(step).startswith("<")]
    cause = detail.get("ctx", {}).get("error", detail["input"])
    if isinstance(cause, (Mistake, Mistakes)):
        return [Mistake(str(each), *location, *each.location) for each in all_mistakes(cause)]
    key = next((step for step in reversed(location) if isinstance(step, str)), "the file")
    if detail["type"] == "missing":
        return [Mistake(f"the key {key!r} is missing", *location)]
    wanted = "should be a mapping of keys" if detail["type"] in ("model_type", "dict_type") else detail["msg"]
    return [Mistake(f"{key}: {wanted.removeprefix('Input ')}, not {reprlib.repr(detail['input'])}", *location)]


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def as_text(value: Any) -> Any:
    """A scalar as YAML spells it."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, (int, float)) else value


def one_of(kind: str, names: Iterable[str]) -> BeforeValidator:
    """Accept any of `names` in any letter case, and suggest the nearest for anything else."""
    known = tuple(names)

    def check(value: Any) -> str:
        if str(value).lower() not in known:
            raise Mistake(unknown(kind, str(value), known))
        return str(value).lower()

    return BeforeValidator(check)


def each_item(check: Callable[[str, Any], Any]) -> AfterValidator:
    """Pass every entry of a mapping through `check`, placing each complaint at its key."""

    def apply(mapping: dict[str, Any]) -> dict[str, Any]:
        checked, found = {}, []
        for key, value in mapping.items():
            try:
                checked[key] = check(key, value)
            except Mistake as mistake:
                found.append(Mistake(str(mistake), key, *mistake.location))
        if found:
            raise Mistakes(found)
        return checked

    return AfterValidator(apply)


def _pattern(text: str) -> str:
    if _SURELY_VALID.fullmatch(text):  # Compiling each of thousands of rules would take seconds.
        return text
    try:
        re.compile(text)
    except re.error as error:
        raise Mistake(f"{text!r} is not a valid regular expression: {error}") from None
    return text


def _variable(name: str, value: str | None) -> str | None:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.-]*", name):
        shown = re.sub("=.*", "=...", name)  # What follows may be a secret.
        raise Mistake(
            f"{shown!r} cannot be set as an environment variable; "
            "write each one as 'NAME: value', without 'export', '$' or '='"
        )
    if "\0" in (value or ""):
        raise Mistake(f"{name!r} cannot be set as an environment variable, because its value has a null character")
    return value


Many = Annotated[list[T], BeforeValidator(as_list)]
"""A list, or its only item."""
Text = Annotated[str, BeforeValidator(as_text)]
Pattern = Annotated[Text, AfterValidator(_pattern)]
Variables = Annotated[dict[str, Text | None], each_item(_variable)]
"""Environment variables. Null removes one."""
