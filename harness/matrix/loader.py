"""Finds matrix files and loads them."""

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
from harness.matrix.schema.matrix_file import DeviceDeclaration, DevicesFile, MatrixDefinition
from harness.matrix.schema.settings import Settings
from harness.matrix.vocabulary import DEVICES, device_name
from harness.matrix.yaml_file import source

SUFFIXES = (".yaml", ".yml")
FOLDER = "matrices"
DEVICE_ENTRY_POINTS = "vllm_matrix.devices"


def load(path: Path, folders: Sequence[str] = (FOLDER,)) -> Matrix:
    """Load and expand a matrix, or raise `MatrixError`. A folder's `devices.yaml` is a matrix with no cases."""
    with _gc_paused():
        return from_source(source.read(path), folders)


def from_source(text: source.Source, folders: Sequence[str] = (FOLDER,)) -> Matrix:
    path = text.path
    if shared_devices.holds_only_devices(text):
        return Matrix(path.stem, path, MatrixDefinition(axes={}, devices=shared_devices.laid_over(_declarations(text))))
    neighbours = map(source.read, shared_devices.files_in(_sharing_folders(path, folders)))
    shared = [_declarations(each) for each in neighbours if shared_devices.holds_only_devices(each)]
    with _collecting(text) as collector:
        file = mistakes.validated(text.data, collector)
        file = file.model_copy(update={"devices": shared_devices.laid_over(*shared, file.devices)})
        matrix = Matrix(file.name or name_below(path, folders) or path.stem, path, file)
        expand(matrix, known_devices(), collector)
        # These checks look at whole cases, and after a mistake a part of a case may be blank.
        if not collector.mistakes and not text.typos:
            conflicts.check(matrix, collector)
            contract_rules.check(matrix, collector)
        _verify_checks(matrix, collector)
    return matrix


@contextlib.contextmanager
def _gc_paused() -> Iterator[None]:
    """Loading makes many objects and no garbage. Looking for some would take a fifth of a large file's time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def _collecting(text: source.Source) -> Iterator[mistakes.MistakeCollector]:
    """Raises `MatrixError` at the end, if the file has any mistake."""
    collector = mistakes.MistakeCollector()
    with contextlib.suppress(mistakes.StopChecking), collector.at():
        yield collector
    if collector.mistakes or text.typos:
        raise text.error(collector.mistakes)


def _declarations(text: source.Source) -> dict[str, DeviceDeclaration]:
    with _collecting(text):
        devices = DevicesFile.model_validate(text.data).devices
    return devices


def _sharing_folders(path: Path, folders: Sequence[str]) -> list[Path]:
    """Where a `devices.yaml` holds for this matrix, the weakest first.

    It can run commands, so no folder above the project's own is searched.
    """
    above = list(path.absolute().parents)
    depth = len(Path(name).parts) if (name := name_below(path, folders)) else 1
    is_the_projects = name and not path.absolute().is_relative_to(shipped())
    return [*([] if is_the_projects else map(Path, folders)), *reversed(above[:depth])]


def _verify_checks(matrix: Matrix, collector: mistakes.MistakeCollector) -> None:
    file = matrix.file
    layers: list[tuple[source.Location, list[str]]] = [((), file.checks)]
    for axis, variants in file.axes.items():
        if isinstance(variants, dict):
            layers += [(("axes", axis, text), variant.checks) for text, variant in variants.items()]
    for number, entry in enumerate(file.include):
        if "checks" not in file.axes:
            with contextlib.suppress(ValidationError):  # Expanding has noted it.
                layers.append((("include", number), Settings.model_validate({"checks": entry.get("checks")}).checks))
    for location, named in layers:
        for number, check in enumerate(named):
            with collector.at(*location, "checks", number):
                checks.verify(check, matrix.path)


def name_below(path: Path, folders: Sequence[str]) -> str | None:
    """The file's path below the nearest of `folders`, without its suffix. None if it is under none."""
    for parent in path.absolute().parents:
        if any(parent.match(folder) for folder in folders):
            return path.absolute().relative_to(parent).with_suffix("").as_posix()
    return None


def find(paths: Iterable[Path]) -> list[Path]:
    """The files named, and the YAML files under the folders named."""
    found = []
    for path in paths:
        found += (
            sorted(file for file in path.rglob("*") if file.suffix.lower() in SUFFIXES) if path.is_dir() else [path]
        )
    return found


def shipped() -> Path:
    """The folder of shipped matrices: in the wheel, or beside the package in a checkout."""
    package = Path(__file__).parents[1]
    return package / FOLDER if (package / FOLDER).is_dir() else package.parent / FOLDER


@functools.cache
def known_devices() -> frozenset[str]:
    """The built-in devices, and those that installed packages add."""
    return frozenset(DEVICES) | {device_name(point.name) for point in entry_points(group=DEVICE_ENTRY_POINTS)}
