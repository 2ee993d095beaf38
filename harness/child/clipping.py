"""Shortens long text, and marks the cut with three dots.

A cut can fall in the middle of a secret. The code that masks secrets looks for the dots, and masks the part that is
left.
"""

from __future__ import annotations


def head(text: str, limit: int) -> str:
    """Return the first `limit` characters."""
    return text if len(text) <= limit else f"{text[:limit]}..."


def tail(text: str, limit: int) -> str:
    """Return the last `limit` characters."""
    return text if len(text) <= limit else f"...{text[-limit:]}"
