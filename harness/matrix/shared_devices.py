"""`devices.yaml`: device declarations for every matrix of a folder, and for the shipped ones."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path

from harness.matrix.schema.matrix_file import DeviceDeclaration
from harness.matrix.schema.settings import merge
from harness.matrix.vocabulary import device_name
from harness.matrix.yaml_file.source import Source

FILE = "devices.yaml"
_NAMES = (FILE, "devices.yml")


def holds_only_devices(text: Source) -> bool:
    """A file of that name which has axes is a matrix like any other, and one of another shape is another tool's."""
    if text.path.name not in _NAMES or not isinstance(text.data, dict | None):
        return False
    blocks = {key.lower(): value for key, value in (text.data or {"devices": None}).items()}
    return "axes" not in blocks and isinstance(blocks.get("devices", []), dict | None)


def files_in(folders: Iterable[Path]) -> list[Path]:
    return [folder / name for folder in folders for name in _NAMES if (folder / name).is_file()]


def laid_over(*layers: Mapping[str, DeviceDeclaration]) -> dict[str, DeviceDeclaration]:
    """Each device's fields from all layers. The last that gives one wins."""
    given = (
        {device_name(name): declaration.model_dump(exclude_unset=True) for name, declaration in layer.items()}
        for layer in layers
    )
    return {name: DeviceDeclaration.model_validate(fields) for name, fields in merge(*given).items()}
