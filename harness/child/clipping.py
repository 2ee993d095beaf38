"""Shortens long text, and marks the cut with three dots.

A cut can fall in the middle of a secret, such as an access token. The code that masks secrets in reports looks for the
dots, and masks the part of the secret that is left beside them.
"""

from __future__ import annotations


def head(text: str, limit: int) -> str:
    """Return the first `limit` characters."""
    return text if len(text) <= limit else f"{text[:limit]}..."


def tail(text: str, limit: int) -> str:
    """Return the last `limit` characters."""
    return text if len(text) <= limit else f"...{text[-limit:]}"
