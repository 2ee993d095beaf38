"""Lets the harness fail to read one value from vLLM without losing the other values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def optional(read: Callable[..., T], *args: Any) -> T | None:
    """Return `read(*args)`, or None if it raises.

    Readers use vLLM's internals, which another release or a vendor's worker may keep elsewhere or lack.
    """
    try:
        return read(*args)
    except Exception:
        return None
