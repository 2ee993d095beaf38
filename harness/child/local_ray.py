"""A Ray of the case's own, on loopback, whose workers have this package and are watched like vLLM's other workers.

Everything reaches the engine through `os.environ`, so it may be in this process, in a fork, or in a new interpreter.
Ray's processes descend from the job, so the keeper ends them with it.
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

from . import incidents

ADDRESS = "RAY_ADDRESS"
OBJECT_STORE_BYTES = 128 * 2**20
# Ray's only switch for keeping to loopback. Otherwise it finds its address by opening a socket towards a public one,
# even if it is given 127.0.0.1 (`resolve_ip_for_localhost` in ray/_private/services.py).
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
# `ray.init` merges this into its own arguments, which are vLLM's to give (ray/_private/worker.py).
_JOB_CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"
# With this, a new Ray would keep its state in the store of another.
_SHARED_STORE = "RAY_REDIS_ADDRESS"
_OUTPUT = "MATRIX_RAY_OUTPUT"
_WORKING_FOLDER = "MATRIX_RAY_WORKING_FOLDER"


def start(config: Any) -> None:
    """Have a Ray ready for this `VllmConfig`, if it needs one. An address from the matrix is used as it is.

    Call it just before the build: the workers inherit the environment as it is now.
    """
    parallel = config.parallel_config
    if not (getattr(parallel, "use_ray", False) or getattr(parallel, "data_parallel_backend", None) == "ray"):
        return
    folder = Path(os.environ[incidents.FOLDER], "ray")
    # Ray uploads the copy to each node, where it must have this very name.
    package = shutil.copytree(Path(__file__).parent, folder / __package__, ignore=shutil.ignore_patterns("__pycache__"))
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    _never_rejoin()
    # For `local`, vLLM would start a Ray with every default.
    if os.environ.get(ADDRESS, "") in ("", "local"):
        os.environ[ADDRESS] = _start_head(folder, parallel.world_size * parallel.data_parallel_size)
    workers = {
        "py_modules": [str(package)],
        "worker_process_setup_hook": f"{__name__}.prepare_worker",
        "env_vars": {_WORKING_FOLDER: str(Path.cwd())},
    }
    os.environ[_JOB_CONFIG] = json.dumps({"runtime_env": workers})


def prepare_worker() -> None:
    """Ray calls this in each worker's process, before it imports vLLM."""
    if _OUTPUT in os.environ:
        # Ray forwards a worker's lines with a delay, and so would lose the last ones of a job that fails.
        output = os.open(os.environ[_OUTPUT], os.O_WRONLY | os.O_APPEND)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
    incidents.watch()
    # Ray is about to put this folder first on the path (`connect` in ray/_private/worker.py), where a checkout of vLLM
    # would take the place of the one under test. A finder without loaders finds no module there.
    if (folder := os.environ[_WORKING_FOLDER]) not in sys.path:
        sys.path_importer_cache[folder] = importlib.machinery.FileFinder(folder)


def _never_rejoin() -> None:
    """As a failed engine exits, vLLM stops its workers after Ray has shut down (vllm/v1/executor/ray_executor_v2.py).

    That call would join Ray anew, whose threads may then segfault in the dying process and hide the real error.
    """
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
    if hook := sys.modules.get("ray._private.auto_init_hook"):  # It has read that variable already.
        vars(hook)["enable_auto_connect"] = False


def _start_head(folder: Path, ranks: int) -> str:
    """Returns its address. It has a process of its own, since a fork of one that has joined Ray cannot use it."""
    from vllm.platforms import current_platform

    for name in (ADDRESS, _JOB_CONFIG, _SHARED_STORE):
        os.environ.pop(name, None)
    # Ray would otherwise make a token and leave it in the user's home.
    os.environ.update(_LOOPBACK, RAY_AUTH_TOKEN=secrets.token_hex())
    # vLLM has imported Ray by now, and Ray reads that variable only once.
    vars(importlib.import_module("ray._private.ray_constants"))["ENABLE_RAY_CLUSTER"] = False
    answer, theirs = os.pipe()
    call = f"head({str(folder)!r}, {current_platform.ray_device_key!r}, {ranks}, {theirs})"
    code = f"import sys; sys.path[:] = {sys.path!r}; from {__name__} import head; {call}"
    env = {**os.environ, _OUTPUT: f"/proc/{os.getpid()}/fd/1"}
    subprocess.Popen([sys.executable, "-c", code], env=env, pass_fds=[theirs])
    os.close(theirs)
    with os.fdopen(answer) as stream:
        if address := stream.readline().strip():
            return address
    raise RuntimeError("the local Ray did not start: its error is in the log")


def head(folder: str, resource: str, ranks: int, answer: int) -> None:
    """Start Ray with a unit of the platform's `resource` for each rank, send its address to `answer`, and stay."""
    from unittest import mock

    import ray
    from ray._private.node import Node

    os.set_inheritable(answer, False)
    # Ray's sockets lie 64 bytes below its folder, and a socket's path has at most 107. This name is always short.
    short = f"/proc/{os.getpid()}/fd/{os.open(folder, os.O_RDONLY)}"
    # Even with no dashboard and no usage reports, Ray starts the dashboard's process, which then asks three clouds'
    # metadata services where it is (`UsageStatsHead.run` in ray/dashboard/modules/usage_stats/usage_stats_head.py).
    # The monitor is the autoscaler, which has nothing to scale and listens on a fixed port.
    with mock.patch.object(Node, "start_api_server"), mock.patch.object(Node, "start_monitor"):
        context = ray.init(
            address="local",
            include_dashboard=False,
            log_to_driver=False,
            object_store_memory=OBJECT_STORE_BYTES,
            _temp_dir=short,
            # Ray starts an idle worker for each CPU. Units are declared, since it finds only some vendors' by itself.
            num_cpus=ranks,
            num_gpus=ranks if resource == "GPU" else 0,
            resources={} if resource in ("", "CPU", "GPU") else {resource: ranks},
        )
    os.write(answer, f"{context.address_info['gcs_address']}\n".encode())
    while True:
        signal.pause()
