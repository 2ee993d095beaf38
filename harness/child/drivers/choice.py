"""Picks the driver for a case."""

from __future__ import annotations

from ..protocol.engine import Entrypoint
from ..protocol.wire import Arguments
from .data_parallel import DataParallel
from .offline import Offline
from .protocol import Driver
from .server.driver import Server


def driver_for(entrypoint: Entrypoint, arguments: Arguments) -> type[Driver]:
    if entrypoint == "server":
        return Server
    size = arguments.get("data_parallel_size")
    return DataParallel if isinstance(size, int) and size > 1 else Offline
