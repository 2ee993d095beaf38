"""`vllm-matrix init`: copies the shipped matrices out to edit, or writes some from what the platform declares.

A matrix is a YAML file of settings, and each combination of its values is one test, called a case. The shipped matrices
come with this package. The platform is vLLM's `Platform` class for the hardware, which `--discover` reads.
"""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path

from harness.cli.common import PYTHON_HELP, reporting_write_errors
from harness.errors import UserError
from harness.matrix import loader, shared_devices
from harness.matrix.cases.case import Matrix
from harness.matrix.discovered import matrices, yaml_text
from harness.matrix.discovered.platform import DiscoveredPlatform
from harness.matrix.yaml_file import source
from harness.report.text import count, one_line
from harness.run.planning.discovery import discover, workloads_by_argument
from harness.run.process.launcher import engine_python

LONGER_FOLDER = "more-matrices"
"""The folder for the slow generated matrices. It is outside `matrices`, so `pytest -m matrix` skips it."""


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", nargs="?", type=Path, default=Path(), help="make `matrices` here (default: .)")
    add("--discover", action="store_true", help="write a device and matrices from what the installed platform declares")
    add("--matrix-python", metavar="PATH", help=f"with --discover: {PYTHON_HELP}")


def run(args: argparse.Namespace) -> int:
    target = args.folder if args.folder.name == loader.FOLDER else args.folder / loader.FOLDER
    if args.discover:
        _write_discovered(target, args.matrix_python)
    elif args.matrix_python:
        raise UserError("--matrix-python goes with --discover; the shipped matrices are the same for any interpreter")
    else:
        _copy_shipped(target)
    return 0


def _copy_shipped(target: Path) -> None:
    for file in sorted(path for path in loader.shipped().rglob("*") if path.is_file()):
        _create(target / file.relative_to(loader.shipped()), file.read_bytes())
    print(f"Run them with: pytest -m matrix {shlex.quote(str(target))} --device NAME")


def _write_discovered(target: Path, python_option: str | None) -> None:
    python = engine_python(python_option)
    print(f"Asking vLLM's platform what it declares, in {python} ...", flush=True)
    platform = discover(python)
    print(f"Found the device {platform.device}:", *(f"  {one_line(fact, 1000)}" for fact in platform.facts()), sep="\n")
    _write_device(platform, target)
    quick, longer = matrices.quick(platform), matrices.longer(platform, workloads_by_argument())
    for folder, generated in ((target, quick), (target.parent / LONGER_FOLDER, longer)):
        for each in generated:
            _create(folder / each.file_name(platform), each.text(platform).encode())
    cases = sum(len(loader.load(target / each.file_name(platform)).cases) for each in quick)
    # The commands must run in the project's folder, or the matrices outside `matrices` will not find its devices.yaml.
    enter = "" if target.parent.resolve() == Path.cwd() else f"cd {shlex.quote(str(target.parent))} && "
    option = f" --matrix-python={shlex.quote(python)}" if python_option else ""
    print(f"A first page, of {count(cases, 'case')}:\n  {enter}pytest -m matrix{option}")
    print(f"The longer checks (or move them into {loader.FOLDER}):\n  {enter}vllm-matrix run {LONGER_FOLDER}{option}")
    print(f"The shipped matrices on this device:\n  {enter}vllm-matrix run --device {platform.device}{option}")


def _write_device(platform: DiscoveredPlatform, target: Path) -> None:
    """Add the device to `devices.yaml`. The file may exist already, with devices discovered on other machines."""
    path = next(iter(shared_devices.files_in([target])), None)
    if path is None:
        _create(target / shared_devices.FILE, yaml_text.devices_file(platform).encode())
        return
    before = loader.load(path)  # `devices.yaml` loads as a matrix that has devices and no cases.
    if not before.cases and platform.device in before.file.devices:
        print(f"kept your {path}")
        return
    declaration, content = yaml_text.device_block(platform), path.read_bytes()
    addition = f"\n{declaration}".encode().replace(b"\n", b"\r\n" if b"\r\n" in content else b"\n")
    if not _adds_only(platform.device, before, content + addition):
        raise UserError(
            f"{path}: cannot add to it safely, so nothing was written. Add this under 'devices':\n{declaration}"
        )
    with reporting_write_errors(path), path.open("ab") as file:
        file.write(addition)
    print(f"added {platform.device} to {path}")


def _adds_only(device: str, before: Matrix, content: bytes) -> bool:
    """Whether `content` is a valid `devices.yaml` that declares `device` and, unchanged, the devices of `before`."""
    try:
        after = loader.from_source(source.parse(content, before.path))
    except UserError:
        return False
    others = dict(after.file.devices)
    return bool(others.pop(device, None)) and others == before.file.devices and not after.cases


def _create(path: Path, content: bytes) -> None:
    """Write a new file and say so. An existing file is never replaced."""
    with reporting_write_errors(path):
        if path.exists():
            differs = path.read_bytes() != content
            print(f"kept your {path}" + ("; remove it to have it written anew" if differs else ""))
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    print(f"wrote {path}")
