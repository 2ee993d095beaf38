"""Starts a private Ray cluster of one node.

The cluster listens only on loopback, and answers only callers that have its token, which only this user can read. A
cluster that vLLM starts by itself would listen on every interface, and let anyone run code.

A test starts its cluster with this code, and so does the standalone script that reproduces a failed test. The process
of Ray's head node runs this file by its path, so the file has no relative imports.
"""

from __future__ import annotations

import importlib
import os
import secrets
import signal
import subprocess
import sys
from pathlib import Path

ADDRESS = "RAY_ADDRESS"
OBJECT_STORE_BYTES = 128 * 2**20
# This is Ray's only switch for keeping to loopback. Without it, Ray finds its own address by opening a socket towards a
# public one, even if it is given 127.0.0.1 (`resolve_ip_for_localhost` in ray/_private/services.py).
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
# The user may have set these for another cluster. They would make the private one share its state or its token,
# or leave some ports without authentication.
_NOT_INHERITED = ("RAY_REDIS_ADDRESS", "RAY_AUTH_TOKEN", "RAY_ENABLE_K8S_TOKEN_AUTH", "RAY_AUTH_SKIP_METRICS")


class RayIsTooOld(Exception):
    """The installed Ray cannot keep other users out of a cluster."""


def ensure_cluster(folder: Path, ranks: int, head_variables: dict[str, str]) -> None:
    """Start a cluster for `ranks` workers, unless `RAY_ADDRESS` names one. vLLM finds it through `os.environ`.

    The cluster's files go into `folder`, which only this user may read. `head_variables` are environment variables
    for the head and its workers. The head is a child of this process, and runs until it is killed.
    """
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    _disable_auto_connect()
    # Given the address `local`, vLLM would start a cluster itself, with Ray's defaults.
    if os.environ.get(ADDRESS, "") in ("", "local"):
        os.environ[ADDRESS] = _start_head(folder, ranks, head_variables)


def _disable_auto_connect() -> None:
    """Keep Ray from reconnecting by itself when it is called after its shutdown.

    When a failed engine exits, vLLM stops its workers after Ray has shut down (vllm/v1/executor/ray_executor_v2.py).
    The threads of a new connection can then segfault in the exiting process, which hides the real error.
    """
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
    if hook := sys.modules.get("ray._private.auto_init_hook"):  # This module has read the variable already.
        vars(hook)["enable_auto_connect"] = False


def _require_token(folder: Path) -> None:
    """Make the cluster refuse every caller that lacks a new random token."""
    import ray

    if not hasattr(ray._raylet, "AuthenticationTokenLoader"):
        raise RayIsTooOld(
            f"Ray {ray.__version__} has no token authentication, so every user of this machine could run code in its "
            "cluster. Install Ray 2.52 or later, or name a cluster of your own with RAY_ADDRESS in the matrix's 'env'"
        )
    # The token is not in a variable, because vLLM copies variables to the workers, and a crash may log them.
    # Its file is outside Ray's own folder, which Ray makes writable by every user.
    token = folder / "ray-token"
    token.touch(mode=0o600)
    token.write_text(secrets.token_hex())
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN_PATH=str(token))
    # Ray may have read the mode already, when vLLM imported it.
    ray._raylet.Config.initialize("")
    ray._raylet.AuthenticationTokenLoader.instance().reset_cache()


def _start_head(folder: Path, ranks: int, variables: dict[str, str]) -> str:
    """Start the cluster's head and return its address.

    The head gets a process of its own because vLLM forks this one, and a fork cannot use its parent's Ray connection.
    """
    from vllm.platforms import current_platform

    for name in (ADDRESS, *_NOT_INHERITED):
        os.environ.pop(name, None)
    os.environ.update(_LOOPBACK)
    # vLLM may have imported Ray by now, and Ray reads that variable only at import.
    vars(importlib.import_module("ray._private.ray_constants"))["ENABLE_RAY_CLUSTER"] = False
    _require_token(folder)
    (folder / "ray").mkdir(exist_ok=True)
    reader, writer = os.pipe()
    arguments = (str(folder / "ray"), current_platform.ray_device_key, ranks, writer)
    code = f"import runpy, sys; sys.path[:] = {sys.path!r}; runpy.run_path({__file__!r})[{head.__name__!r}]{arguments}"
    subprocess.Popen([sys.executable, "-c", code], env={**os.environ, **variables}, pass_fds=[writer])
    os.close(writer)
    with os.fdopen(reader) as stream:
        if address := stream.readline().strip():
            return address
    raise RuntimeError("the private Ray cluster did not start; see the log for Ray's error")


def head(folder: str, resource: str, ranks: int, address_fd: int) -> None:
    """Run Ray's head until this process is killed, and write its address to `address_fd` once it is ready.

    The cluster has one device for each of the `ranks`. `resource` is the platform's name for its devices in Ray.
    """
    from unittest import mock

    import ray
    from ray._private.node import Node

    os.set_inheritable(address_fd, False)
    # A Unix socket's path has at most 107 bytes, and Ray adds 64 to its folder's. This path to it is always short.
    short_path = f"/proc/{os.getpid()}/fd/{os.open(folder, os.O_RDONLY)}"
    # Ray starts the dashboard's process even with the dashboard and usage reports off, and that process queries three
    # clouds' metadata services (`UsageStatsHead.run` in ray/dashboard/modules/usage_stats/usage_stats_head.py).
    # The monitor is Ray's autoscaler. It has nothing to scale here, and it listens on a fixed port.
    with mock.patch.object(Node, "start_api_server"), mock.patch.object(Node, "start_monitor"):
        context = ray.init(
            address="local",
            include_dashboard=False,
            log_to_driver=False,
            object_store_memory=OBJECT_STORE_BYTES,
            _temp_dir=short_path,
            # Ray starts an idle worker for each CPU that it is given.
            num_cpus=ranks,
            # Ray detects only some vendors' devices, so we declare them.
            num_gpus=ranks if resource == "GPU" else 0,
            resources={} if resource in ("", "CPU", "GPU") else {resource: ranks},
        )
    os.write(address_fd, f"{context.address_info['gcs_address']}\n".encode())
    while True:
        signal.pause()
