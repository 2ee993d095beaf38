"""`-n auto`: one worker for each selected device. xdist asks before anything is collected."""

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
    widen_arguments(config)
    collection, devices = Collection(config), selected_devices(config)
    units: set[str] = set()
    # Collection reports a bad matrix or interpreter, in its proper place.
    with (
        contextlib.suppress(UserError),
        contextlib.closing(Launcher(engine_python(config.option.matrix_python))) as launcher,
    ):
        machine = Machine(launcher)
        for path in filter(collection.wants, _files(config)):
            for case in {case.device: case for case in collection.load(path).cases}.values():
                if case.device in devices or not devices:
                    units.update(unit.key for unit in machine.hardware(case).inventory.units)
    return len(units) or 1


def _files(config: pytest.Config) -> Iterator[Path]:
    for argument in config.args:
        path = Path(os.path.normpath(config.invocation_params.dir / argument.partition("::")[0]))
        yield path
        for folder, below, names in os.walk(path):
            below[:] = [name for name in below if not name.startswith(".") and name != "site-packages"]
            yield from (Path(folder, name) for name in names)
