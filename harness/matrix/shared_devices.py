"""Handles `devices.yaml`, which declares devices once for all matrices in its folder and for the shipped matrices.

A *matrix* is a YAML file that describes tests. The *shipped* matrices are those that come with this package. A *device*
is a kind of hardware, such as `cuda`.
"""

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
    """Whether the file is a `devices.yaml` with device declarations.

    A file of that name is an ordinary matrix if it has `axes`. If it has another shape, it belongs to another tool.
    """
    if text.path.name not in _NAMES or not isinstance(text.data, dict | None):
        return False
    top_level = {key.lower(): value for key, value in (text.data or {"devices": None}).items()}
    return "axes" not in top_level and isinstance(top_level.get("devices", []), dict | None)


def files_in(folders: Iterable[Path]) -> list[Path]:
    return [folder / name for folder in folders for name in _NAMES if (folder / name).is_file()]


def merged(*layers: Mapping[str, DeviceDeclaration]) -> dict[str, DeviceDeclaration]:
    """Merge the declarations of each device. Each layer is one file's, and the last to give a field wins."""
    written = (
        {device_name(name): declaration.model_dump(exclude_unset=True) for name, declaration in layer.items()}
        for layer in layers
    )
    return {name: DeviceDeclaration.model_validate(fields) for name, fields in merge(*written).items()}
