"""Finds out what this machine has: the packages of the engine's interpreter, and the devices. Each is probed once.

The engine's interpreter is the Python that has vLLM (`--matrix-python`). A device is one type of hardware, and a unit
is one of its cards or chips. A case is one test: one combination of a matrix's values. Tuning variables are the
environment variables that affect vLLM, torch or a device's runtime.
"""

from __future__ import annotations

import functools
import os
import platform
import re
import socket
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from harness.child.activation import activated
from harness.child.fingerprint import digest
from harness.child.protocol.packages import Packages, PackagesJob
from harness.devices import presence, registry, tuning
from harness.devices.gate import Gate
from harness.devices.protocol import Device, Host, Inventory, Memory, Unit
from harness.errors import UserError
from harness.matrix.cases.case import Case
from harness.results.record import DeviceInfo, Environment
from harness.run.planning.lost_units import LostUnits
from harness.run.process.clock import Clock
from harness.run.process.launcher import JobFailed, Launcher

LISTING_SECONDS = 120
"""How long the engine's interpreter may take to list its packages."""
SHOWN_PACKAGES = ("vllm", "torch", "transformers", "triton", "ray", "nixl", "mooncake", "lmcache")
"""The results show the versions of these, of vLLM's plugins, and of all that `_SHOWN_DISTRIBUTIONS` matches."""
_SHOWN_DISTRIBUTIONS = re.compile(r"(vllm|torch)[-_](?!matrix)|flashinfer|flash-attn|sglang|mooncake")
_VLLM_AND_TORCH = re.compile(r"VLLM_(?!MATRIX_)|TORCH|PYTORCH_|TRITON_|SGLANG_|PYTHONPATH$|.*_VISIBLE_")
# The prefixes of every vendor's tuning variables. All are recorded, because a device that a matrix declares may use any
# of these runtimes.
_TUNING = (
    *(prefix for device in registry.BUILT_IN.values() for prefix in tuning.tuning_env_of(device)),
    *(prefix for prefixes in tuning.OF_OTHER_VENDORS.values() for prefix in prefixes),
)


@dataclass
class Hardware:
    """One device on this machine, with its units and what this run has learnt about them."""

    device: Device
    host: Host
    inventory: Inventory
    lost: LostUnits = field(default_factory=LostUnits)
    last_leased: tuple[Unit, ...] = ()
    """The units that the latest case on this device reserved."""

    @functools.cached_property
    def gate(self) -> Gate:
        """The memory gate, which waits for free device memory before a case and checks for a leak after it."""
        return Gate(self.device, self.host, self.inventory)

    def tuning_variables(self) -> dict[str, str]:
        """Return the user's environment variables that affect vLLM, torch or this device."""
        return _tuning_variables(self.host, [self.device])

    def take_out(self, reasons: Mapping[Unit, str]) -> None:
        """Keep these units from all further cases of the run. Each comes with the reason."""
        name = self.device.name
        self.lost.add({unit: f"{name}:{unit.id} was taken out of the run: {why}" for unit, why in reasons.items()})

    def take_out_missing(self, units: Sequence[Unit], readings: Sequence[Memory | None], timeout: float) -> str | None:
        """Check whether the units whose memory reading is None have disappeared, and take those out of the run.

        Return a message about the lost ones among `units`, or None.
        """
        unread = [unit for unit, memory in zip(units, readings, strict=True) if memory is None]
        if not unread:
            return None
        self.take_out(presence.missing_units(self.device, self.host, self.inventory.units, unread, timeout))
        return ". ".join(self.lost.among(units).values()) or None


def host_of(python: str) -> Host:
    """Return the engine's interpreter with the user's environment variables, as if that interpreter were activated."""
    of_user = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    return Host(python, activated(python, of_user))


class Machine:
    def __init__(self, launcher: Launcher, required: Collection[str] = (), lost: LostUnits | None = None) -> None:
        """`required` are the names of the packages that matrices have conditions on."""
        self.host = host_of(launcher.python)
        self._launcher = launcher
        self._lost = lost or LostUnits()
        self._package_names = sorted({*SHOWN_PACKAGES, *required})
        self._packages: dict[str | None, Packages] = {}
        self._hardware: dict[tuple[str, str], Hardware] = {}

    def packages(self, env: Mapping[str, str | None] | None = None) -> Packages:
        """Return what the engine's interpreter has installed. `env` is a case's setting, which may set `PYTHONPATH`.

        Raises `UserError` if that interpreter does not run.
        """
        path = {**self.host.env, **(env or {})}.get("PYTHONPATH")
        if path not in self._packages:
            clock = Clock()
            clock.enter("packages", LISTING_SECONDS)
            with_path = {**self.host.env, "PYTHONPATH": path or ""}
            try:
                self._packages[path] = self._launcher.ask(PackagesJob(self._package_names), Packages, with_path, clock)
            except JobFailed as failure:
                raise UserError(f"{self.host.python} does not work as the engine's Python: {failure}") from None
        return self._packages[path]

    def hardware(self, case: Case) -> Hardware:
        """Return the case's device, and probe it if this is the first case to ask."""
        declaration = case.matrix.file.devices.get(case.device)
        key = case.device, declaration.model_dump_json() if declaration else ""
        if key not in self._hardware:
            device = registry.get(case.device, declaration)
            self._hardware[key] = Hardware(device, self.host, presence.probe(device, self.host), self._lost)
        return self._hardware[key]

    def check_for_lost_units(self) -> None:
        """Take out any unit that disappeared while no case had it. Only devices that a case has used are checked."""
        for hardware in self._hardware.values():
            if hardware.last_leased:
                known_lost = hardware.lost.among(hardware.inventory.units)
                units = [unit for unit in hardware.inventory.units if unit not in known_lost]
                hardware.take_out_missing(units, hardware.gate.read(units), presence.RETRY_SECONDS)

    def describe(self, runner: str | None) -> Environment:
        """Return the environment for the results: the packages, and the devices that have been probed.

        `runner` is the name of this CI machine.
        """
        packages = self.packages()
        plugins = {plugin.distribution for plugin in packages.plugins}
        shown = {n: v for n, v in packages.installed.items() if n in plugins or _SHOWN_DISTRIBUTIONS.match(n)}
        shown |= {name: version for name, version in packages.versions.items() if name in SHOWN_PACKAGES}
        environment = Environment(
            id="",
            host=socket.gethostname(),
            runner=runner,
            system=f"{platform.system()} {platform.release()} {platform.machine()}",
            python=packages.python,
            packages=dict(sorted(shown.items())),
            packages_digest=digest(packages.installed),
            source_digests={digest(path)[:8]: found.source_digest for path, found in self._packages.items()},
            devices={name: _info(hardware) for (name, _), hardware in self._hardware.items()},
            variables=_tuning_variables(self.host, [hardware.device for hardware in self._hardware.values()]),
        )
        return environment.model_copy(update={"id": digest(environment.model_dump())[:12]})


def _tuning_variables(host: Host, devices: Sequence[Device]) -> dict[str, str]:
    tuned = (*_TUNING, *(prefix for device in devices for prefix in tuning.tuning_env_of(device)))
    return {
        name: value for name, value in sorted(host.env.items()) if _VLLM_AND_TORCH.match(name) or name.startswith(tuned)
    }


def _info(hardware: Hardware) -> DeviceInfo:
    inventory = hardware.inventory
    first = next(iter(inventory.units), None)
    return DeviceInfo(
        state=inventory.state,
        reason=inventory.reason,
        units=[unit.name for unit in inventory.units],
        capability=first.capability if first else None,
        total_bytes=first.total_bytes if first else None,
        driver=inventory.driver,
        toolkit=inventory.toolkit,
        tuning_env=[prefix for prefix in tuning.tuning_env_of(hardware.device) if not prefix.startswith(_TUNING)],
    )
