"""A message on the wire: one line of JSON, in which each dataclass carries its name."""

from __future__ import annotations

import dataclasses
import json
from typing import Any, Union

TAG = "__message__"

Scalar = Union[bool, int, float, str, None]
Data = object
"""JSON data whose shape belongs to someone else: a matrix's author, or a workload."""
Arguments = dict[str, Any]
"""Keyword arguments of `vllm.LLM`."""

TYPES: dict[str, type[Message]] = {}


class Message:
    """The base of every dataclass that is sent, or that is part of one."""

    def __init_subclass__(cls) -> None:
        TYPES[cls.__name__] = cls


def encode(message: Message) -> bytes:
    return json.dumps(message, default=_spell).encode() + b"\n"


def decode(line: bytes | str) -> Any:
    """Rebuild a message without checking it, for the child, which has only the standard library."""
    return json.loads(line, object_hook=_rebuild)


def _spell(value: object) -> object:
    if not dataclasses.is_dataclass(value) or isinstance(value, type):
        return repr(value)  # vLLM's arguments may hold any object.
    fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return {TAG: type(value).__name__, **fields} if isinstance(value, Message) else fields


def _rebuild(fields: dict[str, object]) -> object:
    return TYPES[str(fields.pop(TAG))](**fields) if TAG in fields else fields
