"""What the prefill engine of a case with two roles needs, besides what the decode engine has.

A case is one test of a matrix. Its `roles` are a prefill engine and a decode engine, joined by a KV connector. The
case's child process holds the decode engine, and starts the prefill engine in a process of its own.
"""

from __future__ import annotations

from collections.abc import Mapping

from harness.child.protocol.wire import Arguments
from harness.matrix.schema.settings import Settings, merge

# For each KV connector of vLLM, the Python package without which it cannot start.
CONNECTOR_PACKAGES = {"NixlConnector": "nixl", "MooncakeConnector": "mooncake", "LMCacheConnectorV1": "lmcache"}


def settings_of(settings: Settings, role: str) -> Settings:
    """Return the case's settings, with the `engine` and `env` of this role laid over them."""
    own = getattr(settings.roles, role)
    return settings.model_copy(update={"engine": merge(settings.engine, own.engine), "env": settings.env | own.env})


def connector_of(arguments: Arguments) -> str | None:
    """Return the name of the KV connector that these engine arguments ask for, if they ask for one."""
    transfer = arguments.get("kv_transfer_config")
    name = transfer.get("kv_connector") if isinstance(transfer, dict) else None
    return str(name) if name else None


def difference(of_decode: Mapping[str, str], of_prefill: Mapping[str, str]) -> dict[str, str | None]:
    """Return the changes that turn the one environment into the other. None removes a variable."""
    return {
        name: of_prefill.get(name)
        for name in {**of_decode, **of_prefill}
        if of_decode.get(name) != of_prefill.get(name)
    }
