"""Starts a private, single-node Ray cluster for a case whose engine uses Ray.

The cluster listens only on loopback, and answers only callers that have its token, which only the case's user can
read. Its workers can import this package, and record their errors like vLLM's other workers (see `incidents.py`).

The engine learns of the cluster through `os.environ` alone, so it may run in this process, in a fork, or in a new
interpreter. Ray's processes descend from the job, so the supervisor (`supervisor.py`) ends them together with the job.
"""

from __future__ import annotations

import importlib
import importlib.machinery
import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

from . import incidents, loopback
from .exceptions import CannotExercise

ADDRESS = "RAY_ADDRESS"
OBJECT_STORE_BYTES = 128 * 2**20
# This is Ray's only switch for keeping to loopback. Without it, Ray finds its own address by opening a socket towards a
# public one, even if it is given 127.0.0.1 (`resolve_ip_for_localhost` in ray/_private/services.py).
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
# vLLM calls `ray.init`, so we cannot pass arguments to it. Ray merges this variable into them (ray/_private/worker.py).
_JOB_CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"
# The user may have set these for another cluster. They would make ours share that cluster's state or its token, or
# leave some ports without authentication.
_NOT_INHERITED = ("RAY_REDIS_ADDRESS", "RAY_AUTH_TOKEN", "RAY_ENABLE_K8S_TOKEN_AUTH", "RAY_AUTH_SKIP_METRICS")
_OUTPUT = "MATRIX_RAY_OUTPUT"
_WORKING_FOLDER = "MATRIX_RAY_WORKING_FOLDER"


def start(config: Any) -> None:
    """Start a cluster if this `VllmConfig` needs Ray, unless the matrix names one with `RAY_ADDRESS`.

    Call this just before the engine is built, because Ray's workers inherit the environment as it is at this moment.
    """
    parallel = config.parallel_config
    if not (getattr(parallel, "use_ray", False) or getattr(parallel, "data_parallel_backend", None) == "ray"):
        return
    folder = Path(os.environ[incidents.FOLDER], "ray")
    # Ray uploads this copy to each node, where it must have the same name as here.
    package = shutil.copytree(Path(__file__).parent, folder / __package__, ignore=shutil.ignore_patterns("__pycache__"))
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    _disable_auto_connect()
    # Given the address `local`, vLLM would start a cluster itself, with Ray's defaults.
    if os.environ.get(ADDRESS, "") in ("", "local"):
        os.environ[ADDRESS] = _start_head(folder, parallel.world_size * parallel.data_parallel_size)
    runtime_env = {
        "py_modules": [str(package)],
        "worker_process_setup_hook": f"{__name__}.prepare_worker",
        "env_vars": {_WORKING_FOLDER: str(Path.cwd())},
    }
    os.environ[_JOB_CONFIG] = json.dumps({"runtime_env": runtime_env})


def prepare_worker() -> None:
    """Ray calls this in each worker's process, before it imports vLLM."""
    if _OUTPUT in os.environ:
        # Write straight to the job's log. Ray forwards output with a delay, and would lose a failing job's last lines.
        output = os.open(os.environ[_OUTPUT], os.O_WRONLY | os.O_APPEND)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
    incidents.watch()
    loopback.restrict_listeners()
    # Ray is about to put the working folder first on `sys.path` (`connect` in ray/_private/worker.py). A checkout of
    # vLLM in that folder would then replace the vLLM under test. A finder without loaders finds no module there.
    if (folder := os.environ[_WORKING_FOLDER]) not in sys.path:
        sys.path_importer_cache[folder] = importlib.machinery.FileFinder(folder)


def _disable_auto_connect() -> None:
    """Keep Ray from reconnecting by itself when it is called after its shutdown.

    When a failed engine exits, vLLM stops its workers after Ray has shut down (vllm/v1/executor/ray_executor_v2.py).
    The threads of a new connection can then segfault in the exiting process, which hides the real error.
    """
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
    if hook := sys.modules.get("ray._private.auto_init_hook"):  # This module has read the variable already.
        vars(hook)["enable_auto_connect"] = False


def _require_token() -> None:
    """Make the cluster refuse every caller that lacks a new random token."""
    import ray

    if not hasattr(ray._raylet, "AuthenticationTokenLoader"):
        raise CannotExercise(
            f"Ray {ray.__version__} has no token authentication, so every user of this machine could run code in its "
            "cluster. Install Ray 2.52 or later, or name a cluster of your own with RAY_ADDRESS in the matrix's 'env'"
        )
    # The token is not in a variable, because vLLM copies variables to the workers, and a crash may log them.
    # Its file is outside Ray's own folder, which Ray makes writable by every user.
    token = Path(os.environ[incidents.FOLDER], "ray-token")
    token.touch(mode=0o600)
    token.write_text(secrets.token_hex())
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN_PATH=str(token))
    # Ray may have read the mode already, when vLLM imported it.
    ray._raylet.Config.initialize("")
    ray._raylet.AuthenticationTokenLoader.instance().reset_cache()


def _start_head(folder: Path, ranks: int) -> str:
    """Start the cluster's head and return its address.

    The head gets a process of its own because vLLM forks this one, and a fork cannot use its parent's Ray connection.
    """
    from vllm.platforms import current_platform

    for name in (ADDRESS, _JOB_CONFIG, *_NOT_INHERITED):
        os.environ.pop(name, None)
    os.environ.update(_LOOPBACK)
    # vLLM has imported Ray by now, and Ray reads that variable only at import.
    vars(importlib.import_module("ray._private.ray_constants"))["ENABLE_RAY_CLUSTER"] = False
    _require_token()
    reader, writer = os.pipe()
    call = f"head({str(folder)!r}, {current_platform.ray_device_key!r}, {ranks}, {writer})"
    code = f"import sys; sys.path[:] = {sys.path!r}; from {__name__} import head; {call}"
    env = {**os.environ, _OUTPUT: f"/proc/{os.getpid()}/fd/1"}
    subprocess.Popen([sys.executable, "-c", code], env=env, pass_fds=[writer])
    os.close(writer)
    with os.fdopen(reader) as stream:
        if address := stream.readline().strip():
            return address
    raise RuntimeError("the case's own Ray cluster did not start; see the case's log for Ray's error")


def head(folder: str, resource: str, ranks: int, address_fd: int) -> None:
    """Run Ray's head until this process is killed, and write its address to `address_fd` once it is ready.

    The cluster has one unit of `resource`, the platform's name for its devices in Ray, for each of the `ranks`.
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
