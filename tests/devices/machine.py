"""A stand-in machine: a folder of vendors' tools and modules that is a host's whole PATH and PYTHONPATH."""

import json
import shlex
import shutil
import sys
from pathlib import Path

from harness.devices import registry
from harness.devices.protocol import Host

MIB = 2**20
GIB = 2**30
TOTAL = 64 * GIB
STAND_INS = Path(__file__).with_name("stand_ins")
TORCH = {
    "cuda": ("cuda", "cuda", "CUDA_VISIBLE_DEVICES"),
    "rocm": ("cuda", "hip", "HIP_VISIBLE_DEVICES"),
    "xpu": ("xpu", "xpu", "ZE_AFFINITY_MASK"),
    "npu": ("npu", "cann", "ASCEND_RT_VISIBLE_DEVICES"),
    "mlu": ("mlu", "mlu", "MLU_VISIBLE_DEVICES"),
    "vacc": ("vacc", "vacc", "VACC_VISIBLE_DEVICES"),
}
# Where a runtime reads several variables: all of them, the strongest first.
OBEYED = {
    "rocm": ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"],
    "mlu": ["CN_VISIBLE_DEVICES", "MLU_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"],
}


class Machine:
    def __init__(self, folder):
        self.folder = folder
        self.env = {"PATH": str(folder), "PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}
        # Without site-packages, so that the torch and the vendors' packages of the real machine stay out of sight.
        self.python = str(self.script("engine-python", f'exec {shlex.quote(sys.executable)} -S "$@"'))

    def host(self, **env):
        return Host(self.python, {**self.env, **env})

    def probe(self, name, **env):
        return registry.get(name).probe(self.host(**env))

    def memory(self, name, units, **env):
        return registry.get(name).memory(self.host(**env), units)

    def script(self, name, body):
        path = self.folder / name
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return path

    def tool(self, name, replies):
        """A tool that prints `replies[arguments]`."""
        cases = "".join(f"{shlex.quote(key)}) printf %s {shlex.quote(text)};;\n" for key, text in replies.items())
        return self.script(name, f'case "$*" in\n{cases}*) exit 64;;\nesac')

    def module(self, name, source):
        (self.folder / f"{name}.py").write_text(source)

    def stand_in(self, name, variable, /, **state):
        shutil.copy(STAND_INS / f"stand_in_{name}.py", self.folder / f"{name}.py")
        self.env[variable] = json.dumps({"total": TOTAL, **state})

    def torch(self, device, used, warning=None):
        namespace, build, variable = TORCH[device]
        variables = OBEYED.get(device, [variable])
        state = {"namespace": namespace, "build": build, "variables": variables, "used": used, "warning": warning}
        self.stand_in("torch", "STAND_IN_TORCH", **state)
        if device in ("npu", "mlu", "vacc"):
            self.module(f"torch_{device}", "")

    def card(self, vendor, kind, driver=False):
        card = self.folder / "sys/bus/pci/devices/0000:c1:00.0"
        card.mkdir(parents=True)
        (card / "vendor").write_text(f"0x{vendor}\n")
        (card / "class").write_text(f"0x{kind}\n")
        if driver:
            (card / "driver").mkdir()


def ids(inventory):
    return [unit.id for unit in inventory.units]
