"""The base of every block in a matrix file, and field types that take what people type."""

from __future__ import annotations

import re
import reprlib
from collections.abc import Callable, Iterable
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from harness.matrix.source import Mistake
from harness.matrix.vocabulary import unknown

T = TypeVar("T")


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
        folded = fold_keys(data)
        for key in folded:
            if key not in cls.model_fields:
                raise Mistake(unknown("key", key, cls.model_fields), key)
        return {key: value for key, value in folded.items() if value is not None}


def first_mistake(error: ValidationError) -> Mistake:
    """Pydantic's first complaint, in the words and at the place that a matrix's author needs."""
    detail = error.errors()[0]
    place = [step for step in detail["loc"] if not str(step).startswith("<")]
    cause = detail.get("ctx", {}).get("error")
    if isinstance(cause, Mistake):
        return Mistake(str(cause), *place, *cause.place)
    key = next((step for step in reversed(place) if isinstance(step, str)), "the file")
    if detail["type"] == "missing":
        return Mistake(f"the key {key!r} is missing", *place)
    wanted = "should be a mapping of keys" if detail["type"] in ("model_type", "dict_type") else detail["msg"]
    return Mistake(f"{key}: {wanted.removeprefix('Input ')}, not {reprlib.repr(detail['input'])}", *place)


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
    """Pass every entry of a mapping through `check`, placing its complaint at that key."""

    def apply(mapping: dict[str, Any]) -> dict[str, Any]:
        checked = {}
        for key, value in mapping.items():
            try:
                checked[key] = check(key, value)
            except Mistake as mistake:
                raise Mistake(str(mistake), key, *mistake.place) from None
        return checked

    return AfterValidator(apply)


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise Mistake(f"{text!r} is not a valid regular expression: {error}") from None
    return text


def _variable(name: str, value: str | None) -> str | None:
    if not name or "=" in name or "\0" in name + (value or ""):
        raise Mistake(f"{name!r} cannot be set as an environment variable")
    return value


Many = Annotated[list[T], BeforeValidator(as_list)]
"""A list, or its only item."""
Text = Annotated[str, BeforeValidator(as_text)]
Pattern = Annotated[Text, AfterValidator(_pattern)]
Variables = Annotated[dict[str, Text | None], each_item(_variable)]
"""Environment variables. Null removes one."""
