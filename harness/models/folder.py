"""Finds a model that is already in a folder on this machine."""

from __future__ import annotations

from pathlib import Path

from harness.judging.failure import Unavailable
from harness.models.protocol import Model, ModelRequest, RunJob


def find_in_folder(request: ModelRequest, run_job: RunJob) -> Model | None:
    """The model, or None if its name is no path. `run_job` is unused, and only other sources of models need it.

    A relative path starts from the current folder, or else from the folder of the YAML file that names the model.
    """
    for path in (Path(request.name).expanduser(), request.matrix_folder / request.name):
        if path.exists():
            return Model(folder=str(path.absolute()), name=str(path.absolute()))
    if request.name.startswith(("/", ".", "~")):
        raise Unavailable("ModelUnavailable", f"the model folder {request.name} does not exist", phase="fetch")
    return None
