"""`DiscoveredPlatform`: what a vLLM platform declares, and the device name under which matrices refer to it.

A *matrix* is a YAML file that describes tests. A *label* is a name as a matrix spells it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from harness.child.protocol.discover import BackendCapabilities, PlatformCapabilities
from harness.matrix.schema.labels import label
from harness.matrix.vocabulary import AUTO
from harness.matrix.yaml_file.source import Mistake


@dataclass(frozen=True)
class DiscoveredPlatform:
    claims: PlatformCapabilities
    """What the platform's class and its attention backends declare."""
    vllm: str
    """The version of vLLM."""
    device: str
    """The name of the hardware in matrices, such as `cuda`."""
    declaration: dict[str, Any]
    """The fields to write for the device in `devices.yaml`."""
    is_new: bool
    """Whether the device is neither built in nor added by an installed package."""

    def backends(self) -> dict[str, BackendCapabilities]:
        """Return the attention backends that a matrix can ask for, by label. The platform's default comes first."""
        default, *others = self.claims.backends
        named = {text: backend for backend in others if (text := _label(backend))}
        return {_label(default) or AUTO: default, **named}

    def facts(self) -> list[str]:
        """Return one readable line for each thing that the platform declares."""
        claims = self.claims
        dtypes_note, sleep_note, graphs_note = (
            " (vLLM's default, which the platform leaves as it is)" if member in claims.inherited else ""
            for member in ("supported_dtypes", "is_sleep_mode_available", "support_static_graph_mode")
        )
        lora = _yes(claims.lora) if claims.is_own_claim("get_punica_wrapper") else "no claim, so a case finds out"
        return [
            f"platform: {claims.platform.class_name}, of the device type {claims.platform.name}, on vLLM {self.vllm}",
            f"visibility variable: {claims.visible_env or 'none'}",
            f"graphs: {_yes(claims.graphs)}{graphs_note}",
            *(self._backend_fact(backend) for backend in claims.backends),
            f"data types: {', '.join(claims.dtypes)}{dtypes_note}",
            f"quantisations: {', '.join(claims.quantizations) or 'no list, so no claim'}",
            f"LoRA: {lora}",
            f"sleep: {_yes(claims.sleep)}{sleep_note}",
            *([f"architectures of plugins: {', '.join(claims.architectures)}"] if claims.architectures else []),
        ]

    def _backend_fact(self, backend: BackendCapabilities) -> str:
        role = " (the default)" if backend is self.claims.backends[0] else ""
        if not role and not _label(backend):
            role = " (left out: a matrix would take its name for a typo)"
        return f"backend {backend.name}{role}: graph support {backend.graphs or f'unknown, as {backend.unread}'}"


def _label(backend: BackendCapabilities) -> str | None:
    """Return the backend's label, or None if vLLM ignores a request for it or its name looks like a typo."""
    try:
        return label("backend", backend.name) if backend.by_request else None
    except Mistake:
        return None


def _yes(fact: bool) -> str:
    return "yes" if fact else "no"
