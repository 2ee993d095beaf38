"""Prepares Ray for a case (one test of a YAML matrix) whose engine uses Ray.

The case gets a private cluster (see `ray_cluster.py`), unless its matrix names another. The cluster's workers can
import this package, and record their errors like vLLM's other workers (see `incidents.py`).

The engine learns of the cluster through `os.environ` alone, so it may run in this process, in a fork, or in a new
interpreter. Ray's processes descend from this one, so they are killed with it when the case ends (`supervisor.py`).
"""

from __future__ import annotations

import importlib.machinery
import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

from . import incidents, loopback, ray_cluster
from .exceptions import CannotExercise

# vLLM calls `ray.init`, so we cannot pass arguments to it. Ray merges this environment variable into the
# arguments (ray/_private/worker.py).
_JOB_CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"
# These environment variables tell each Ray worker the path of the case's log, and this process's working folder.
_OUTPUT = "MATRIX_RAY_OUTPUT"
_WORKING_FOLDER = "MATRIX_RAY_WORKING_FOLDER"


def start(config: Any) -> None:
    """Start a cluster if this `VllmConfig` needs Ray, unless the matrix names one with `RAY_ADDRESS`.

    Call this just before the engine is built, because Ray's workers inherit the environment as it is at this moment.
    """
    parallel = config.parallel_config
    if not (getattr(parallel, "use_ray", False) or getattr(parallel, "data_parallel_backend", None) == "ray"):
        return
    folder = Path(os.environ[incidents.JOB_FOLDER_VARIABLE], "ray")
    # Ray uploads this copy to each node, where it must have the same name as here.
    package = shutil.copytree(Path(__file__).parent, folder / __package__, ignore=shutil.ignore_patterns("__pycache__"))
    os.environ.pop(_JOB_CONFIG, None)
    ranks = parallel.world_size * parallel.data_parallel_size
    try:
        ray_cluster.ensure_cluster(folder.parent, ranks, {_OUTPUT: f"/proc/{os.getpid()}/fd/1"})
    except ray_cluster.RayIsTooOld as error:
        raise CannotExercise(str(error)) from None
    runtime_env = {
        "py_modules": [str(package)],
        "worker_process_setup_hook": f"{__name__}.prepare_worker",
        "env_vars": {_WORKING_FOLDER: str(Path.cwd())},
    }
    os.environ[_JOB_CONFIG] = json.dumps({"runtime_env": runtime_env})


def prepare_worker() -> None:
    """Ray calls this in each worker's process, before it imports vLLM."""
    if _OUTPUT in os.environ:
        # Write straight to the case's log. Ray forwards output with a delay, and would lose a failure's last lines.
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
