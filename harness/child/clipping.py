"""Cuts a long text short. The dots let the mask know that half a secret may stand beside them."""

from __future__ import annotations


def head(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}..."


def tail(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"...{text[-limit:]}"
