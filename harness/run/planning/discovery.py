"""Asks vLLM's platform what it claims to support, and finds or declares the harness's device for that platform.

A device is the harness's description of one type of hardware, such as `cuda`. A device that is not built in can be
declared in a matrix file.
"""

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
from harness.judging.registry import named
from harness.matrix.discovered.platform import DiscoveredPlatform
from harness.matrix.loader import known_devices
from harness.matrix.schema.workloads import BUILT_IN
from harness.matrix.vocabulary import CUSTOM, device_name
from harness.run.diagnosis.doctor import LOAD_SECONDS, Doctor
from harness.run.planning.machine import Machine
from harness.run.planning.plan import engine_environment
from harness.run.process.clock import Clock
from harness.run.process.launcher import JobFailed, Launcher

_IN_TREE = ("cpu", "cuda", "rocm", "xpu")
"""The device types of vLLM's own platforms.

A plugin may report one of these as its type. It is still other hardware, which the built-in device's probe would not
find.
"""
_PLAIN_CPU = "CpuPlatform"
"""vLLM also has subclasses of it, such as `ZenCpuPlatform`. They run other kernels, so each is a device of its own."""
_SEE_DOCTOR = "run `vllm-matrix doctor` for details"


def discover(python: str) -> DiscoveredPlatform:
    """Ask the vLLM in the interpreter `python`. Raises `UserError` if vLLM is missing or finds no platform."""
    with contextlib.closing(Launcher(python)) as launcher:
        machine, clock = Machine(launcher), Clock()
        packages, env = machine.packages(), engine_environment(machine.host.env, {})
        if "vllm" not in packages.versions:
            raise UserError(f"{python} has no vLLM to ask; name the interpreter that has it with --matrix-python")
        # vLLM silently skips a plugin that fails to register. The result would then describe the host's CPU in place of
        # the plugin's device.
        if cause := Doctor(launcher).registration_error(packages, env, clock):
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
    """Match the platform to a built-in or installed device, or else declare a new one. `vllm` is vLLM's version."""
    platform = claims.platform
    variable = {"visible_env": claims.visible_env} if claims.visible_env else {}
    if name := _known_device(platform):
        device = registry.get(name)
        # Only an `Accelerator` selects its cards through an environment variable such as `CUDA_VISIBLE_DEVICES`.
        fields = {"platform": device.platform, **(variable if isinstance(device, Accelerator) else {})}
        return DiscoveredPlatform(claims, vllm, name, fields, is_new=False)
    uses_in_tree_type = platform.name in _IN_TREE
    declaration: dict[str, Any] = {"platform": platform.class_name if uses_in_tree_type else platform.name, **variable}
    if platform.name == Cpu.platform:
        # The platform computes on the host's CPU, so it gets the CPU device's small model and environment.
        declaration |= {"model": Cpu.defaults.model, "env": dict(Cpu.defaults.env)}
    return DiscoveredPlatform(claims, vllm, _new_name(platform), declaration, is_new=True)


def workloads_by_argument() -> dict[str, str]:
    """Map each engine argument that a built-in workload tests to that workload's name.

    A workload is a set of requests and the check of their output.
    """
    return {argument: name for name in BUILT_IN for argument in named(name).exercises}


def _known_device(platform: Platform) -> str | None:
    if owner := registry.owner_of(platform.class_name):
        return owner
    if platform.name == Cpu.platform and platform.class_name != _PLAIN_CPU:
        return None
    names = sorted(name for name in known_devices() if platform.in_tree == (name in _IN_TREE))
    return next((name for name in names if platform.answers_to(registry.get(name).platform)), None)


def _new_name(platform: Platform) -> str:
    """Return an unused device name, made from the platform's device type or else from its class name."""
    choices = platform.name, platform.class_name.removesuffix("Platform"), f"{platform.name}_plugin"
    names = (device_name(re.sub(r"\W+", "_", choice)) for choice in choices)
    return next(name for name in names if name not in {"", CUSTOM, *known_devices()})
