"""Chooses the number of xdist workers for `-n auto`: one for each unit of the selected devices.

xdist asks for this number before pytest collects anything, so this module finds and loads the matrices by itself.

A device is a type of hardware, such as `cuda`. A unit is one card or chip of it, which a test can have to itself.
A matrix is a YAML file that expands into tests. `--matrix-python` names the Python interpreter that has vLLM.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness.errors import UserError
from harness.plugin.collection import Collection, selected_devices, widen_arguments
from harness.run.planning.machine import Machine
from harness.run.process.launcher import Launcher, engine_python


def count_units(config: pytest.Config) -> int:
    widen_arguments(config)  # This adds the matrix folders to `config.args`.
    collection, devices = Collection(config), selected_devices(config)
    units: set[str] = set()
    # A bad matrix or `--matrix-python` is ignored here, because pytest's collection will report it.
    with (
        contextlib.suppress(UserError),
        contextlib.closing(Launcher(engine_python(config.option.matrix_python))) as launcher,
    ):
        machine = Machine(launcher)  # It probes the hardware in subprocesses, which the launcher starts.
        for path in filter(collection.wants, _files(config)):
            # One case (test) of each device is enough to find that device's units.
            for case in {case.device: case for case in collection.load(path).cases}.values():
                if case.device in devices or not devices:
                    units.update(unit.key for unit in machine.hardware(case).inventory.units)
    return len(units) or 1


def _files(config: pytest.Config) -> Iterator[Path]:
    """Every path that pytest was given, and every file below those, apart from hidden folders and site-packages."""
    for argument in config.args:
        path = Path(os.path.normpath(config.invocation_params.dir / argument.partition("::")[0]))
        yield path
        for folder, subfolders, names in os.walk(path):
            subfolders[:] = [name for name in subfolders if not name.startswith(".") and name != "site-packages"]
            yield from (Path(folder, name) for name in names)
