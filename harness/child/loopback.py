"""Keeps the ports that torch and NCCL open for an engine on the loopback interface.

vLLM's ranks find each other through a `torch.distributed.TCPStore`. The store's server listens on every interface,
whatever host it is given, and has no authentication. vLLM unpickles what it reads from some of these stores, so a
machine that can reach one can run code in the engine. torch has no setting for the address, but it accepts a socket
that is listening already (`master_listen_fd`).

If the user gives an engine another address, as with `VLLM_HOST_IP`, it is meant to span machines and is left as it is.
"""

from __future__ import annotations

import errno
import functools
import os
import socket
import sys
from types import SimpleNamespace
from typing import Any

_ADDRESS_OF_HOST = {"127.0.0.1": "127.0.0.1", "localhost": "127.0.0.1", "::1": "::1"}
# `torch.distributed` imports this module after it has defined `TCPStore`, and before it can create one.
_RENDEZVOUS = "torch.distributed.rendezvous"


def restrict_listeners() -> None:
    """Call this at the start of each process of an engine. It does not import torch, and a fork inherits its effect."""
    if os.environ.get("VLLM_HOST_IP") in _ADDRESS_OF_HOST:
        # By default NCCL, like AMD's RCCL, listens on the first interface that is not loopback.
        os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
    if _RENDEZVOUS in sys.modules:
        _patch_tcp_store()
    elif (finder := SimpleNamespace(find_spec=_notice_import)) not in sys.meta_path:
        sys.meta_path.insert(0, finder)


def _notice_import(name: str, path: Any = None, target: Any = None) -> None:
    """The method of an import finder that finds nothing. It only notices when `torch.distributed` is being imported."""
    if name == _RENDEZVOUS:
        _patch_tcp_store()


@functools.cache
def _patch_tcp_store() -> None:
    store = sys.modules["torch.distributed"].TCPStore
    original = store.__init__

    def __init__(
        self: Any,
        host_name: str,
        port: int,
        world_size: int | None = None,
        is_master: bool = False,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        needs_socket = is_master and host_name in _ADDRESS_OF_HOST and kwargs.get("master_listen_fd") is None
        if needs_socket and (listener := _listen(_ADDRESS_OF_HOST[host_name], port)):
            port = listener.getsockname()[1]
            kwargs["master_listen_fd"] = listener.detach()
        original(self, host_name, port, world_size, is_master, *args, **kwargs)

    store.__init__ = __init__


def _listen(address: str, port: int) -> socket.socket | None:
    """Return a listening socket, or None if the port is taken.

    For a port that is taken, torch does the right thing by itself. It shares the server if this process owns it
    (`multi_tenant`). Otherwise it raises the error on which vLLM tries another port.
    """
    try:
        return socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        return None
