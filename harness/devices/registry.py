"""Finds a device by its name: built in, from an installed package, or declared in a matrix.

A *device* is a kind of hardware, such as `cuda`. A *matrix* is a YAML file that describes tests.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from importlib.metadata import EntryPoint, entry_points

from harness.devices.accelerator import Accelerator
from harness.devices.cpu import Cpu
from harness.devices.cuda import Cuda
from harness.devices.declared import Declared
from harness.devices.errors import errors_of
from harness.devices.mlu import Mlu
from harness.devices.npu import Npu
from harness.devices.protocol import Device, Host, Unit
from harness.devices.rocm import Rocm
from harness.devices.survey import Broken, Survey
from harness.devices.tuning import tuning_env_of
from harness.devices.vacc import Vacc
from harness.devices.xpu import Xpu
from harness.errors import UserError
from harness.matrix.loader import DEVICE_ENTRY_POINTS, known_devices
from harness.matrix.schema.matrix_file import DeviceDeclaration
from harness.matrix.vocabulary import device_name, unknown

BUILT_IN: dict[str, Callable[[], Device]] = {
    "cpu": Cpu,
    "cuda": Cuda,
    "rocm": Rocm,
    "xpu": Xpu,
    "npu": Npu,
    "mlu": Mlu,
    "vacc": Vacc,
}
# The attributes and methods that a package's device must have.
_MEMBERS = [member for member in vars(Device) if not member.startswith("_")]


def get(name: str, declaration: DeviceDeclaration | None = None) -> Device:
    """The device of that name, changed by `declaration`. An installed package's device replaces a built-in one."""
    name = device_name(name)
    points = [point for point in entry_points(group=DEVICE_ENTRY_POINTS) if device_name(point.name) == name]
    base = _load(name, points[0]) if points else BUILT_IN[name]() if name in BUILT_IN else None
    if declaration is not None:
        return Declared(name, declaration, base)
    if base is None:
        raise UserError(unknown("device", name, known_devices()))
    return base


@functools.cache
def owner_of(platform_class: str) -> str | None:
    """The name of the installed device whose `platform` is this class of vLLM platform, if there is one."""
    devices = (_load(device_name(point.name), point) for point in entry_points(group=DEVICE_ENTRY_POINTS))
    return next((device.name for device in devices if device.platform.lower() == platform_class.lower()), None)


def _load(name: str, point: EntryPoint) -> Device:
    try:
        device: Device = point.load()()
        if missing := [member for member in _MEMBERS if not hasattr(device, member)]:
            raise TypeError(f"it lacks {', '.join(missing)}")
        if device.name != name:
            raise ValueError(f"it calls itself {device.name!r}")
        # These raise if `errors` or `tuning_env` is malformed. That should show at loading, and not in a later test.
        errors_of(device)
        tuning_env_of(device)
    except (Exception, SystemExit) as error:
        return _Unloadable(name, f"the entry point {name} = {point.value} fails: {type(error).__name__}: {error}")
    return device


class _Unloadable(Accelerator):
    """Takes the place of a device whose entry point failed to load. It is always broken, with that error."""

    def __init__(self, name: str, reason: str) -> None:
        self.name = self.platform = name
        self._reason = reason

    def survey(self, host: Host, wanted: Sequence[Unit]) -> Survey:
        raise Broken(self._reason)
