"""Encodes and decodes the messages between pytest's process and a child process that runs vLLM.

Each is one line of JSON, in which a dataclass has its class name under the key `TAG`.
"""

from __future__ import annotations

import dataclasses
import json
from typing import Any, Union

TAG = "__message__"

Scalar = Union[bool, int, float, str, None]
Data = object
"""JSON data whose shape is defined elsewhere, by a user's YAML matrix or by the code of a test."""
Arguments = dict[str, Any]
"""Keyword arguments of `vllm.LLM`."""

TYPES: dict[str, type[Message]] = {}
"""Each message class by its name, which must therefore be unique. A class is added when its module is imported."""


class Message:
    """The base class of every dataclass that is sent, either alone or inside another."""

    def __init_subclass__(cls) -> None:
        TYPES[cls.__name__] = cls


def encode(message: Message) -> bytes:
    return json.dumps(message, default=_to_json).encode() + b"\n"


def decode(line: bytes | str) -> Any:
    """Decode a message without validating it. The child uses this, because it cannot rely on having pydantic."""
    return json.loads(line, object_hook=_from_json)


def _to_json(value: object) -> object:
    if not dataclasses.is_dataclass(value) or isinstance(value, type):
        return repr(value)  # vLLM's arguments may hold any object.
    fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return {TAG: type(value).__name__, **fields} if isinstance(value, Message) else fields


def _from_json(fields: dict[str, object]) -> object:
    return TYPES[str(fields.pop(TAG))](**fields) if TAG in fields else fields
