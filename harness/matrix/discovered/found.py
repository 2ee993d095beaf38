"""A platform's claims, and the device that stands for it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from harness.child.protocol.helpers import BackendClaim, Claims
from harness.matrix.schema.labels import label
from harness.matrix.vocabulary import AUTO
from harness.matrix.yaml_file.source import Mistake


@dataclass(frozen=True)
class Found:
    claims: Claims
    vllm: str
    """Its version."""
    device: str
    declaration: dict[str, Any]
    """The device's fields under `devices`."""
    is_new: bool
    """Neither the harness nor a package knows the device, so the declaration is all that is known of it."""

    def backends(self) -> dict[str, BackendClaim]:
        """Those that a matrix can ask for, by their labels. The platform's own choice is first."""
        default, *others = self.claims.backends
        named = {text: backend for backend in others if (text := _label(backend))}
        return {_label(default) or AUTO: default, **named}

    def facts(self) -> list[str]:
        """Each claim, in a line for people."""
        claims = self.claims
        dtypes_note, sleep_note = (
            " (vLLM's default, which the platform leaves as it is)" if member in claims.inherited else ""
            for member in ("supported_dtypes", "is_sleep_mode_available")
        )
        return [
            f"platform: {claims.platform.class_name}, of the device type {claims.platform.name}, on vLLM {self.vllm}",
            f"visibility variable: {claims.visible_env or 'none'}",
            f"graphs: {_yes(claims.graphs)}",
            *(self._backend_fact(backend) for backend in claims.backends),
            f"data types: {', '.join(claims.dtypes)}{dtypes_note}",
            f"quantisations: {', '.join(claims.quantizations) or 'no list, so no claim'}",
            f"LoRA: {_yes(claims.lora)}",
            f"sleep: {_yes(claims.sleep)}{sleep_note}",
        ]

    def _backend_fact(self, backend: BackendClaim) -> str:
        role = " (the default)" if backend is self.claims.backends[0] else ""
        if not role and not _label(backend):
            role = " (left out: a matrix would take its name for a slip)"
        return f"backend {backend.name}{role}: graph support {backend.graphs or f'unknown, as {backend.unread}'}"


def _label(backend: BackendClaim) -> str | None:
    try:
        return label("backend", backend.name) if backend.by_request else None
    except Mistake:
        return None


def _yes(fact: bool) -> str:
    return "yes" if fact else "no"
