"""Reads what may not be there."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def optional(read: Callable[..., T], *args: Any) -> T | None:
    """None where this vLLM or this vendor keeps it elsewhere, or not at all."""
    try:
        return read(*args)
    except Exception:
        return None
