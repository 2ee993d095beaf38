"""`vllm-matrix init`: copies the shipped matrices out to edit, or writes some from what the platform declares."""

from __future__ import annotations

import argparse
import contextlib
import shlex
from collections.abc import Iterator
from pathlib import Path

from harness.errors import UserError
from harness.matrix import loader, shared_devices
from harness.matrix.cases.case import Matrix
from harness.matrix.discovered import draft, matrices
from harness.matrix.discovered.found import Found
from harness.matrix.yaml_file import source
from harness.report.text import count, one_line
from harness.run.planning.discovery import discover
from harness.run.process.launcher import engine_python

FURTHER = "more-matrices"
"""Beside the matrix folder, so that a bare `pytest -m matrix` leaves these out."""


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", nargs="?", type=Path, default=Path(), help="make `matrices` here (default: .)")
    add("--discover", action="store_true", help="write a device and matrices from what the installed platform declares")
    add("--matrix-python", metavar="PATH", help="with --discover: the interpreter that has vLLM and the plugins")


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


def _write_discovered(target: Path, typed_python: str | None) -> None:
    python = engine_python(typed_python)
    print(f"Asking vLLM's platform what it declares, in {python} ...", flush=True)
    found = discover(python)
    print(f"Found the device {found.device}:", *(f"  {one_line(fact, 1000)}" for fact in found.facts()), sep="\n")
    _declare(found, target)
    for folder, drafts in ((target, matrices.first(found)), (target.parent / FURTHER, matrices.further(found))):
        for each in drafts:
            _create(folder / each.file_name(found), each.text(found).encode())
    cases = sum(len(loader.load(target / each.file_name(found)).cases) for each in matrices.first(found))
    # Matrices outside the matrix folder find its devices.yaml only from the project's own folder.
    enter = "" if target.parent.resolve() == Path.cwd() else f"cd {shlex.quote(str(target.parent))} && "
    option = f" --matrix-python={shlex.quote(python)}" if typed_python else ""
    print(f"A first page, of {count(cases, 'case')}:\n  {enter}pytest -m matrix{option}")
    print(f"The longer checks, or move any of them into {loader.FOLDER}:\n  {enter}vllm-matrix run {FURTHER}{option}")
    print(f"The shipped matrices on this device:\n  {enter}vllm-matrix run --device {found.device}{option}")


def _declare(found: Found, target: Path) -> None:
    """A project may have declared other devices already, each on its own machine."""
    path = next(iter(shared_devices.files_in([target])), None)
    if path is None:
        _create(target / shared_devices.FILE, draft.devices_file(found).encode())
        return
    before = loader.load(path)
    if not before.cases and found.device in before.file.devices:
        print(f"kept your {path}")
        return
    block, content = draft.device_block(found), path.read_bytes()
    addition = f"\n{block}".encode().replace(b"\n", b"\r\n" if b"\r\n" in content else b"\n")
    if not _adds_only(found.device, before, content + addition):
        raise UserError(f"{path}: cannot add to it safely, so nothing was written. Add this under 'devices':\n{block}")
    with _writing(path), path.open("ab") as file:
        file.write(addition)
    print(f"added {found.device} to {path}")


def _adds_only(device: str, before: Matrix, content: bytes) -> bool:
    try:
        after = loader.from_source(source.parse(content, before.path))
    except UserError:
        return False
    others = dict(after.file.devices)
    return bool(others.pop(device, None)) and others == before.file.devices and not after.cases


def _create(path: Path, content: bytes) -> None:
    with _writing(path):
        if path.exists():
            differs = path.read_bytes() != content
            print(f"kept your {path}" + ("; remove it to have it written anew" if differs else ""))
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    print(f"wrote {path}")


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
