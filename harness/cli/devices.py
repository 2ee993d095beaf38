"""`vllm-matrix devices`: lists the devices that this machine has, and why each other one is absent or broken.

A device is a type of hardware, such as `cuda`, and a unit is one of its cards or chips. A matrix file can declare a
device under `devices:`. The memory gate is the check that a card's memory is free before and after each test.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path

from harness.cli.common import PYTHON_HELP
from harness.devices import registry
from harness.devices.amounts import size, usage
from harness.devices.protocol import Device, Host
from harness.matrix import loader
from harness.matrix.cases.case import Matrix
from harness.matrix.schema.matrix_file import DeviceDeclaration
from harness.matrix.vocabulary import DEVICES
from harness.report.terminal import escape_ci_commands
from harness.run.planning.machine import host_of
from harness.run.process.launcher import engine_python


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "matrices",
        nargs="*",
        type=Path,
        metavar="MATRIX",
        help=f"files or folders whose declared devices to show too (default: ./{loader.FOLDER}, if there is one)",
    )
    parser.add_argument("--matrix-python", metavar="PATH", help=PYTHON_HELP)


def run(args: argparse.Namespace) -> int:
    host = host_of(engine_python(args.matrix_python))
    paths = args.matrices or [path for path in [Path(loader.FOLDER)] if path.is_dir()]
    matrices = [loader.load(path) for path in loader.find(paths)]
    for title, device in _devices(matrices):
        for line in _describe(title, device, host):
            print(escape_ci_commands("".join(letter if letter.isprintable() else " " for letter in line)), flush=True)
    return 0


def _devices(matrices: list[Matrix]) -> list[tuple[str, Device]]:
    """Each device with its title in the output.

    The built-in devices and those of installed packages come first. Each distinct declaration follows, with the first
    file that has it.
    """
    names = [*DEVICES, *sorted(loader.known_devices() - set(DEVICES))]
    devices = [(name, registry.get(name)) for name in names]
    seen: list[tuple[str, DeviceDeclaration]] = []
    for matrix in matrices:
        for name, declaration in matrix.file.devices.items():
            # A declaration that does not change how the cards are found would only repeat an earlier line.
            is_already_listed = name in names and not (declaration.query or declaration.visible_env)
            if not is_already_listed and (name, declaration) not in seen:
                seen.append((name, declaration))
                devices.append((f"{name} ({matrix.path})", registry.get(name, declaration)))
    return devices


def _describe(title: str, device: Device, host: Host) -> Iterator[str]:
    try:
        inventory = device.probe(host)
        readings = device.memory(host, inventory.units) if inventory.state == "present" else []
    except Exception as error:  # A bug in one vendor's package must not hide the other devices.
        yield f"{title:<5} broken   {type(error).__name__}: {error}"
        return
    versions = [f"{name} {value}" for name in ("driver", "toolkit") if (value := getattr(inventory, name))]
    yield f"{title:<5} {inventory.state:<8} {', '.join(filter(None, [*versions, inventory.reason]))}".rstrip()
    for unit, memory in zip(inventory.units, readings, strict=False):
        facts = [
            unit.name,
            "simulated" if unit.simulated else None,
            unit.capability and f"capability {unit.capability}",
        ]
        if memory:
            facts.append(usage(memory))
        else:
            facts += [size(unit.total_bytes) if unit.total_bytes else None, "use unknown, so no memory gate"]
        yield f"      {unit.id}: {', '.join(filter(None, facts))}"
