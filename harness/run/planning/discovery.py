"""Asks the platform in the engine's interpreter what it declares, and finds the device that stands for it."""

from __future__ import annotations

import contextlib
import re
from typing import Any

from harness.child.protocol.discover import DiscoveryJob, PlatformCapabilities
from harness.child.protocol.engine import Platform
from harness.devices import registry
from harness.devices.accelerator import Accelerator
from harness.devices.cpu import Cpu
from harness.errors import UserError
from harness.matrix.discovered.platform import DiscoveredPlatform
from harness.matrix.loader import known_devices
from harness.matrix.vocabulary import CUSTOM, device_name
from harness.run.diagnosis.doctor import LOAD_SECONDS, Doctor
from harness.run.planning.machine import Machine
from harness.run.planning.plan import engine_environment
from harness.run.process.clock import Clock
from harness.run.process.launcher import JobFailed, Launcher

_IN_TREE = ("cpu", "cuda", "rocm", "xpu")
"""A plugin that borrows one of these device types is still other hardware, which their probes would not find."""
_SEE_DOCTOR = "`vllm-matrix doctor` says more"


def discover(python: str) -> DiscoveredPlatform:
    """Raises `UserError` if vLLM does not start on a platform."""
    with contextlib.closing(Launcher(python)) as launcher:
        machine, clock = Machine(launcher), Clock()
        packages, env = machine.packages(), engine_environment(machine.host.env, {})
        if "vllm" not in packages.versions:
            raise UserError(f"{python} has no vLLM to ask; name the interpreter that has it with --matrix-python")
        # vLLM would pass over such a plugin in silence, and we would describe the host's CPU in its place.
        if cause := Doctor(launcher).unregistered(packages, env, clock):
            raise UserError(f"a platform plugin does not load: {cause.type}: {cause.message}; {_SEE_DOCTOR}")
        clock.enter("import", LOAD_SECONDS)
        try:
            claims = launcher.ask(DiscoveryJob(), PlatformCapabilities, env, clock)
        except JobFailed as failure:
            raise UserError(f"vLLM's platform cannot be asked: {failure.kind}: {failure}; {_SEE_DOCTOR}") from None
    if not claims.platform.name:
        raise UserError(f"vLLM finds no platform on this machine; {_SEE_DOCTOR}")
    return identified(claims, packages.versions["vllm"])


def identified(claims: PlatformCapabilities, vllm: str) -> DiscoveredPlatform:
    platform = claims.platform
    variable = {"visible_env": claims.visible_env} if claims.visible_env else {}
    if name := _known_device(platform):
        device = registry.get(name)
        # Any other kind of device chooses its units in a way of its own, or has none to choose.
        fields = {"platform": device.platform, **(variable if isinstance(device, Accelerator) else {})}
        return DiscoveredPlatform(claims, vllm, name, fields, is_new=False)
    is_borrowed = platform.name in _IN_TREE
    declaration: dict[str, Any] = {"platform": platform.class_name if is_borrowed else platform.name, **variable}
    if platform.name == Cpu.platform:  # It computes on the host, so what keeps the host quick suits it too.
        declaration |= {"model": Cpu.defaults.model, "env": dict(Cpu.defaults.env)}
    return DiscoveredPlatform(claims, vllm, _new_name(platform), declaration, is_new=True)


def _known_device(platform: Platform) -> str | None:
    if owner := registry.owner_of(platform.class_name):
        return owner
    names = sorted(name for name in known_devices() if platform.in_tree == (name in _IN_TREE))
    return next((name for name in names if platform.answers_to(registry.get(name).platform)), None)


def _new_name(platform: Platform) -> str:
    """Its device type, or else its class without the word that they all end in."""
    choices = platform.name, platform.class_name.removesuffix("Platform"), f"{platform.name}_plugin"
    names = (device_name(re.sub(r"\W+", "_", choice)) for choice in choices)
    return next(name for name in names if name not in {"", CUSTOM, *known_devices()})
