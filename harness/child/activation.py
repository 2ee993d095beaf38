"""Gives a process the environment variables that it would have if its Python's environment had been activated.

vLLM runs programs that are installed beside its interpreter. For example, FlashInfer builds its kernels with `ninja`.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path


def activated(python: str, env: Mapping[str, str]) -> dict[str, str]:
    """Return `env` as it is after activating the virtual or conda environment of the interpreter `python`."""
    programs = Path(python).parent
    prefix = programs.parent
    path = env.get("PATH", os.defpath).split(os.pathsep)
    markers = {"VIRTUAL_ENV": "pyvenv.cfg", "CONDA_PREFIX": "conda-meta"}
    variable = next((name for name, marker in markers.items() if (prefix / marker).exists()), None)
    # A folder such as /usr/bin must not move ahead of the user's own tools. Nor must an environment that is active.
    if variable is None or (env.get(variable) == str(prefix) and str(programs) in path):
        return {**env, "PATH": os.pathsep.join(dict.fromkeys([*path, str(programs)]))}
    kept = {name: value for name, value in env.items() if (variable, name) != ("VIRTUAL_ENV", "PYTHONHOME")}
    return {**kept, variable: str(prefix), "PATH": os.pathsep.join(dict.fromkeys([str(programs), *path]))}
