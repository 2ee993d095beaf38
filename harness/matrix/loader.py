"""Finds matrix files, and loads each into a `Matrix`.

A matrix file is YAML that lists axes and their values, and a *case* is one test: one combination of those values. A
*variant* is a named group of settings that is one value of an axis. The *shipped* matrices are those that come with
this package.
"""

from __future__ import annotations

import contextlib
import functools
import gc
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import entry_points
from pathlib import Path

from pydantic import ValidationError

from harness.matrix import shared_devices
from harness.matrix.cases import conflicts, contract_rules
from harness.matrix.cases.case import Matrix
from harness.matrix.cases.expand import expand
from harness.matrix.schema import checks, mistakes
from harness.matrix.schema.block import as_list
from harness.matrix.schema.matrix_file import DeviceDeclaration, DevicesFile, MatrixDefinition
from harness.matrix.schema.settings import Settings
from harness.matrix.vocabulary import CUSTOM, DEVICES, device_name, nearest, unknown
from harness.matrix.yaml_file import source

SUFFIXES = (".yaml", ".yml")
FOLDER = "matrices"
DEVICE_ENTRY_POINTS = "vllm_matrix.devices"


def load(path: Path, folders: Sequence[str] = (FOLDER,)) -> Matrix:
    """Read a matrix file and expand it into cases. Raises `MatrixError` with every mistake that the file has.

    `folders` are the project's matrix folders, from pytest's `matrix_paths` setting. They give the matrix its default
    name and its shared `devices.yaml`. A `devices.yaml` itself loads as a matrix with no cases.
    """
    with _gc_paused():
        return from_source(source.read(path), folders)


def from_source(text: source.Source, folders: Sequence[str] = (FOLDER,)) -> Matrix:
    """Do what `load` does, for a file that has already been read."""
    path = text.path
    if shared_devices.holds_only_devices(text):
        return Matrix(path.stem, path, MatrixDefinition(axes={}, devices=shared_devices.merged(_declarations(text))))
    device_files = map(source.read, shared_devices.files_in(_folders_with_shared_devices(path, folders)))
    shared = [_declarations(each) for each in device_files if shared_devices.holds_only_devices(each)]
    with _collecting(text) as collector:
        file = mistakes.validated(text.data, collector)
        file = file.model_copy(update={"devices": shared_devices.merged(*shared, file.devices)})
        matrix = Matrix(file.name or name_below(path, folders) or path.stem, path, file)
        expand(matrix, known_devices(), collector)
        # These checks look at whole cases, and after a mistake a part of a case may be blank.
        if not collector.mistakes and not text.typos:
            conflicts.check(matrix, collector)
            contract_rules.check(matrix, collector)
        _verify_checks(matrix, collector)
        _verify_required_devices(matrix, collector)
    return matrix


@contextlib.contextmanager
def _gc_paused() -> Iterator[None]:
    """Pause the garbage collector. It frees almost nothing here, yet takes a fifth of a large file's loading time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def _collecting(text: source.Source) -> Iterator[mistakes.MistakeCollector]:
    """Collect the mistakes found in the `with` block, and raise `MatrixError` after it if the file has any."""
    collector = mistakes.MistakeCollector()
    with contextlib.suppress(mistakes.StopChecking), collector.at():
        yield collector
    if collector.mistakes or text.typos:
        raise text.error(collector.mistakes)


def _declarations(text: source.Source) -> dict[str, DeviceDeclaration]:
    with _collecting(text):
        devices = DevicesFile.model_validate(text.data).devices
    return devices


def _folders_with_shared_devices(path: Path, folders: Sequence[str]) -> list[Path]:
    """Return the folders whose `devices.yaml` applies to the matrix at `path`. A later one overrides an earlier one.

    They are the folders from the matrix folder down to the one that holds the file. A matrix from elsewhere, such as a
    shipped one, also gets the project's matrix folders. No higher folder is searched, because a `devices.yaml` can name
    commands that the harness runs, and a higher folder may be someone else's.
    """
    above = list(path.absolute().parents)
    depth = len(Path(name).parts) if (name := name_below(path, folders)) else 1
    is_in_project = name and not path.absolute().is_relative_to(shipped())
    return [*([] if is_in_project else map(Path, folders)), *reversed(above[:depth])]


def _verify_checks(matrix: Matrix, collector: mistakes.MistakeCollector) -> None:
    """Record a mistake for each of the user's test functions under `checks` whose file or function does not exist."""
    for location, settings in _blocks_with(matrix.file, "checks"):
        for number, check in enumerate(settings.checks):
            with collector.at(*location, "checks", number):
                checks.verify(check, matrix.path)


def _verify_required_devices(matrix: Matrix, collector: mistakes.MistakeCollector) -> None:
    """Record a mistake for each unknown name under `requires.device`, which would skip its cases on every machine."""
    known = {*known_devices(), *matrix.file.devices, CUSTOM}
    typed = [each for entry in (matrix.file.axes, *matrix.file.include) for each in as_list(entry.get("device"))]
    # A matrix for `custom` may name a device whose package is installed only on another machine.
    is_open = CUSTOM in (device_name(str(each)) for each in typed)
    for location, settings in _blocks_with(matrix.file, "requires"):
        for number, name in enumerate(settings.requires.device):
            if name not in known and (not is_open or nearest(name, known, cutoff=0.75)):
                mistake = source.Mistake(unknown("device", name, known) + " A new one goes under 'devices'.")
                collector.add(mistake, *location, "requires", "device", number)


def _blocks_with(file: MatrixDefinition, key: str) -> Iterator[tuple[source.Location, Settings]]:
    """Yield each block of settings in which the setting `key` can be written, with its location."""
    yield (), file
    for axis, variants in file.axes.items():
        if isinstance(variants, dict):
            yield from ((("axes", axis, text), variant) for text, variant in variants.items())
    for number, entry in enumerate(file.include):
        if key in entry and key not in file.axes:
            with contextlib.suppress(ValidationError):  # `expand` has already reported this.
                yield ("include", number), Settings.model_validate({key: entry[key]})


def name_below(path: Path, folders: Sequence[str]) -> str | None:
    """Return the file's path below the nearest of `folders`, without its suffix, or None if it is in none of them."""
    for parent in path.absolute().parents:
        if any(parent.match(folder) for folder in folders):
            return path.absolute().relative_to(parent).with_suffix("").as_posix()
    return None


def find(paths: Iterable[Path]) -> list[Path]:
    """Return `paths`, with each folder replaced by the YAML files under it."""
    found = []
    for path in paths:
        found += (
            sorted(file for file in path.rglob("*") if file.suffix.lower() in SUFFIXES) if path.is_dir() else [path]
        )
    return found


def shipped() -> Path:
    """Return the folder of the shipped matrices. It is inside an installed package, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / FOLDER if (package / FOLDER).is_dir() else package.parent / FOLDER


@functools.cache
def known_devices() -> frozenset[str]:
    """Return the names of the built-in devices, and of the devices that installed packages add."""
    return frozenset(DEVICES) | {device_name(point.name) for point in entry_points(group=DEVICE_ENTRY_POINTS)}
