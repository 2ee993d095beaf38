"""Picks the driver, which is the class that builds a vLLM engine and sends requests to it."""

from __future__ import annotations

from ..protocol.engine import Entrypoint
from ..protocol.wire import Arguments
from .data_parallel import DataParallel
from .offline import Offline
from .protocol import Driver
from .server.driver import Server


def driver_for(entrypoint: Entrypoint, arguments: Arguments) -> type[Driver]:
    """`entrypoint` is `offline` or `server`, and `arguments` are vLLM's engine arguments."""
    if entrypoint == "server":
        return Server
    size = arguments.get("data_parallel_size")
    return DataParallel if isinstance(size, int) and size > 1 else Offline
