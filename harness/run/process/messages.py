"""Parses each message from a child process, and validates it against its dataclass."""

from __future__ import annotations

import functools
import json
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from harness.child import clipping
from harness.child.protocol import all_messages, wire  # noqa: F401

T = TypeVar("T")


class MalformedChildData(Exception):
    """Data from a child does not fit its type. That is a bug of the harness or of a test, never of the device."""


def parse(line: bytes | bytearray) -> wire.Message:
    """Return the message in one line of JSON."""
    try:
        data = json.loads(line)
        declared = wire.TYPES[data[wire.TAG]]  # The key `TAG` holds the name of the message's class.
    except (ValueError, KeyError, TypeError):
        start = clipping.head(line.decode(errors="replace"), 200)
        raise MalformedChildData(f"the child sent a line that is not a valid message: {start!r}") from None
    return validate(declared, data, f"the child's {declared.__name__}")


def validate(declared: type[T], data: object, what: str) -> T:
    """Return `data` as the type `declared`. `what` names the data in the error if it does not fit."""
    try:
        value: T = _adapter(declared).validate_python(data)  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the top"
        raise MalformedChildData(f"{what} is malformed at {place}: {first['msg']}") from None
    return value


@functools.cache
def _adapter(declared: Any) -> TypeAdapter[Any]:
    return TypeAdapter(declared)
