"""The base class of the models of a matrix file, the field types that they share, and their error messages.

A *matrix* is a YAML file that describes tests. A `Mistake` is one error in it, with the keys that lead to the error.
"""

from __future__ import annotations

import re
import reprlib
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from harness.matrix.vocabulary import unknown
from harness.matrix.yaml_file.source import Mistake

T = TypeVar("T")
# Matches regular expressions that are certainly valid: those with only plain characters, escaped punctuation, `.*` and
# `.+`. The command `vllm-matrix accept`, which may write thousands of patterns, writes only this form.
_SURELY_VALID = re.compile(r"(?:[^\\*+?{\[()]|\\\W|\.[+*])*")


class Mistakes(ValueError):
    """Several mistakes in one exception, because a pydantic validator can raise only one."""

    def __init__(self, mistakes: list[Mistake]) -> None:
        super().__init__("; ".join(map(str, mistakes)))
        self.mistakes = mistakes


def fold_keys(mapping: dict[str, Any], *, spelling: Callable[[str], str] = str.lower) -> dict[str, Any]:
    """Return the mapping with its keys in one spelling. Raises `Mistake` if two keys then become the same."""
    folded: dict[str, Any] = {}
    for key, value in mapping.items():
        name = spelling(key)
        if name in folded:
            raise Mistake(f"the key {name!r} is given twice", key)
        folded[name] = value
    return folded


class Block(BaseModel):
    """A mapping whose keys are the model's fields, in any letter case. A key with no value is ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _normalise_keys(cls, data: Any) -> Any:
        if data is None:
            return {}
        if not isinstance(data, dict):
            return data
        fields = cls.model_fields
        # Raising for an unknown key here would hide the block's other mistakes. So the mistake replaces its value.
        # Pydantic then refuses the key and includes that value in its error, where `_from_pydantic` finds it.
        normalised = {key: value if key in fields else cls._unknown(key) for key, value in fold_keys(data).items()}
        return {key: value for key, value in normalised.items() if value is not None}

    @classmethod
    def _unknown(cls, key: str) -> Mistake:
        return Mistake(unknown("key", key, cls.model_fields))


def all_mistakes(error: ValueError) -> list[Mistake]:
    """Convert an error of pydantic or of a validator into mistakes, with messages for a matrix's author."""
    if isinstance(error, ValidationError):
        return [mistake for detail in error.errors() for mistake in _from_pydantic(detail)]
    if isinstance(error, Mistakes):
        return error.mistakes
    return [error if isinstance(error, Mistake) else Mistake(str(error))]


def _from_pydantic(detail: Mapping[str, Any]) -> list[Mistake]:
    # A part such as `<list>` is the tag of a union's member, and is not in the file.
    location = [part for part in detail["loc"] if not str(part).startswith("<")]
    cause = detail.get("ctx", {}).get("error", detail["input"])
    if isinstance(cause, (Mistake, Mistakes)):
        return [Mistake(str(each), *location, *each.location) for each in all_mistakes(cause)]
    key = next((part for part in reversed(location) if isinstance(part, str)), "the file")
    if detail["type"] == "missing":
        return [Mistake(f"the key {key!r} is missing", *location)]
    problem = "should be a mapping of keys" if detail["type"] in ("model_type", "dict_type") else detail["msg"]
    return [Mistake(f"{key}: {problem.removeprefix('Input ')}, not {reprlib.repr(detail['input'])}", *location)]


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def as_text(value: Any) -> Any:
    """Return a number or a boolean as YAML would spell it, and any other value unchanged."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, (int, float)) else value


def chosen_name(kind: str, typed: Any, names: Collection[str]) -> str:
    """Return the one of `names` that was typed in any letter case, or raise a `Mistake` that suggests the nearest."""
    name = str(typed).strip().lower()
    if name not in names:
        raise Mistake(unknown(kind, str(typed), names))
    return name


def one_of(kind: str, names: Collection[str]) -> BeforeValidator:
    """Return a validator that applies `chosen_name`."""
    return BeforeValidator(lambda typed: chosen_name(kind, typed, names))


def each_item(check: Callable[[str, Any], Any]) -> AfterValidator:
    """Return a validator that replaces each value of a mapping by `check(key, value)`, and collects all mistakes."""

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


def _name(text: str) -> str:
    if not re.fullmatch(r"[^\s,$]+", text.strip()):
        raise Mistake(f"{text!r} is not one name; leave out any '$', and a list needs brackets, as in [first, second]")
    return text.strip()


def _environment_variable(name: str, value: str | None) -> str | None:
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
"""A list. A single value stands for a list of one."""
Text = Annotated[str, BeforeValidator(as_text)]
Name = Annotated[str, AfterValidator(_name)]
"""The name of a device or a variable. Several names without brackets would be one name that matches nothing."""
Pattern = Annotated[Text, AfterValidator(_pattern)]
Variables = Annotated[dict[str, Text | None], each_item(_environment_variable)]
"""Environment variables. A variable whose value is null is removed from the environment."""
