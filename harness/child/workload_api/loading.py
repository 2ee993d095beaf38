"""Imports the file that has a workload's `run` function, in the process that runs vLLM.

A workload is a set of requests and the check of their output. Its `run` function sends the requests.
"""

from __future__ import annotations

import contextlib
import importlib
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..protocol.engine import WorkloadSpec

_CHILD_PACKAGE = __name__.rsplit(".", 2)[0]


def load_requests(work: WorkloadSpec) -> Any:
    """The module that has `run(engine, options)`.

    A workload's package need not be installed here, and its `__init__.py` may need all of `harness`. So the file is
    imported as part of an empty package that has the same folder, which lets it import the files beside it.
    """
    file = Path(work.module)
    if not file.is_absolute():
        return importlib.import_module(f"{_CHILD_PACKAGE}.{work.module}")
    # Under the harness's package name, an exception in the workload is reported as a bug, and not as a device's fault.
    package = types.ModuleType(f"{_CHILD_PACKAGE}.workload_{work.name}")
    package.__path__ = [str(file.parent)]
    sys.modules.setdefault(package.__name__, package)
    with _workload_api_as_harness():
        return importlib.import_module(f"{package.__name__}.{file.stem}")


@contextlib.contextmanager
def _workload_api_as_harness() -> Iterator[None]:
    """Make `import harness` give `workload_api` for a while. Later, a user's code may import another `harness`."""
    previous = sys.modules.get("harness")
    sys.modules["harness"] = sys.modules[f"{_CHILD_PACKAGE}.workload_api"]
    try:
        yield
    finally:
        del sys.modules["harness"]
        if previous:
            sys.modules["harness"] = previous
