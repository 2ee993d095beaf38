"""Keeps vLLM's KV connectors, which move a KV cache between two engines, on the loopback interface.

Their ports ask for no password, and whoever reaches one can read and write the cache. If the user gives an engine
another address with `VLLM_HOST_IP`, it is meant to span machines and is left as it is.
"""

from __future__ import annotations

import contextlib
import functools
import os
import socket
from pathlib import Path
from typing import Any

NIXL_PORT = "VLLM_NIXL_SIDE_CHANNEL_PORT"
MOONCAKE_PORT = "VLLM_MOONCAKE_BOOTSTRAP_PORT"
_EVERY_INTERFACE = ("", "0.0.0.0", "::")


def keep_on_loopback() -> None:
    """Call this at the start of each process of an engine. It acts only once a connector's port has been chosen."""
    if os.environ.get("VLLM_HOST_IP") != "127.0.0.1":
        return
    if NIXL_PORT in os.environ:
        # NIXL moves the cache with UCX, which otherwise listens on each network device. Cards keep their own links.
        os.environ.setdefault("UCX_NET_DEVICES", "lo")
    if MOONCAKE_PORT in os.environ:
        _patch_mooncake()


@functools.cache
def _patch_mooncake() -> None:
    from mooncake.engine import TransferEngine

    bind, initialize = socket.socket.bind, TransferEngine.initialize

    def bind_to_loopback(self: socket.socket, address: Any) -> None:
        """vLLM starts Mooncake's bootstrap server on 0.0.0.0, and has no setting for that."""
        is_everywhere = self.family == socket.AF_INET and address[0] in _EVERY_INTERFACE
        bind(self, ("127.0.0.1", address[1]) if is_everywhere else address)

    def initialize_on_loopback(*args: Any) -> Any:
        """Mooncake's C++ code listens on 0.0.0.0 too. Linux can tie a socket that is listening to one interface."""
        result = initialize(*args)
        for listener in _listeners():
            with listener:
                if listener.getsockname()[0] in _EVERY_INTERFACE:
                    listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        return result

    socket.socket.bind = bind_to_loopback  # type: ignore[method-assign,assignment]
    TransferEngine.initialize = initialize_on_loopback


def _listeners() -> list[socket.socket]:
    """A copy of each listening TCP socket of this process."""
    found = []
    for link in list(Path("/proc/self/fd").iterdir()):
        with contextlib.suppress(OSError):  # Another thread may have closed it.
            if str(link.readlink()).startswith("socket:"):
                copy = socket.socket(fileno=os.dup(int(link.name)))
                if copy.family != socket.AF_UNIX and copy.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                    found.append(copy)
    return found
