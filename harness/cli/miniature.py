"""`vllm-matrix miniature`: writes a miniature as an ordinary Hugging Face folder, or lists those that can be made.

A miniature is a model of a few layers with random weights, which uses the same kernels as the real architecture.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import shutil
from pathlib import Path

from harness.child.protocol.miniature import Catalogue, CatalogueJob
from harness.cli.common import PYTHON_HELP, reporting_write_errors, say
from harness.errors import UserError
from harness.judging.failure import Unavailable
from harness.models import ModelRequest
from harness.models.miniature import PREFIX, is_miniature
from harness.run.diagnosis.doctor import LOAD_SECONDS
from harness.run.planning.models import ModelFetcher
from harness.run.planning.plan import engine_environment
from harness.run.process import folders
from harness.run.process.clock import Clock
from harness.run.process.launcher import JobFailed, Launcher, engine_python


def configure(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("name", nargs="?", metavar="NAME", help="an architecture or a real model, as after 'miniature:'")
    what.add_argument("--list", action="store_true", help="print the architectures that can be made, one to a line")
    parser.add_argument("--out", type=Path, metavar="DIR", help="the folder to write, which must be new or empty")
    parser.add_argument("--matrix-python", metavar="PATH", help=PYTHON_HELP)


def run(args: argparse.Namespace) -> int:
    if args.list == bool(args.out):
        raise UserError("use either NAME with --out=DIR, or --list alone")
    with contextlib.closing(Launcher(engine_python(args.matrix_python))) as launcher:
        if args.list:
            _print_architectures(launcher)
        else:
            _write(launcher, args.name if is_miniature(args.name) else PREFIX + args.name, args.out.expanduser())
    return 0


def _print_architectures(launcher: Launcher) -> None:
    clock = Clock()
    clock.enter("import", LOAD_SECONDS)
    try:
        catalogue = launcher.ask(CatalogueJob(), Catalogue, engine_environment(os.environ, {}), clock)
    except JobFailed as failure:
        raise UserError(f"{launcher.python} cannot list vLLM's architectures: {failure.kind}: {failure}") from None
    for architecture in catalogue.architectures:
        say(architecture)


def _write(launcher: Launcher, name: str, out: Path) -> None:
    with reporting_write_errors(out):
        if out.exists() and any(out.iterdir()):
            raise UserError(f"{out} is not empty, and its files could be lost; name a new folder")
    request = ModelRequest(name, None, True, Path.cwd(), folders.cache_root(os.environ))
    with contextlib.closing(ModelFetcher(launcher)) as fetcher:
        try:
            model = fetcher.find(request, os.environ, Clock(), LOAD_SECONDS)
        except Unavailable as unavailable:
            cause = unavailable.failure.cause
            raise UserError(cause.message if cause else f"cannot make {name}") from None
    with reporting_write_errors(out):
        shutil.copytree(model.folder, out, dirs_exist_ok=True)
    say(f"Wrote {model.name} to {out}")
