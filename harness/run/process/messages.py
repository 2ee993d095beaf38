"""Checks each message from a child against its declared type."""

from __future__ import annotations

import functools
import json
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from harness.child import clipping

# Importing a message's module is what declares it.
from harness.child.protocol import (  # noqa: F401
    common,
    contract,
    discover,
    doctor,
    engine,
    fetch,
    packages,
    reference,
    transcript,
    wire,
)

T = TypeVar("T")


class MalformedMessage(Exception):
    """A fault of the harness or of a workload, and never of the device."""


def parse(line: bytes | bytearray) -> wire.Message:
    try:
        data = json.loads(line)
        declared = wire.TYPES[data[wire.TAG]]
    except (ValueError, KeyError, TypeError):
        start = clipping.head(line.decode(errors="replace"), 200)
        raise MalformedMessage(f"the child sent something that is no message: {start!r}") from None
    return validate(declared, data, f"the child's {declared.__name__}")


def validate(declared: type[T], data: object, what: str) -> T:
    try:
        value: T = _adapter(declared).validate_python(data)  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the top"
        raise MalformedMessage(f"{what} is malformed at {place}: {first['msg']}") from None
    return value


@functools.cache
def _adapter(declared: Any) -> TypeAdapter[Any]:
    return TypeAdapter(declared)
