"""`vllm-matrix init`: copies the shipped matrices out to edit."""

from __future__ import annotations

import argparse
import shlex
import shutil
from pathlib import Path

from harness.errors import UserError
from harness.matrix import loader


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path(), help="make `matrices` here (default: .)")


def run(args: argparse.Namespace) -> int:
    target = args.folder if args.folder.name == loader.FOLDER else args.folder / loader.FOLDER
    for source in sorted(path for path in loader.shipped().rglob("*") if path.is_file()):
        copy = target / source.relative_to(loader.shipped())
        if copy.exists():
            print(f"kept your {copy}")
            continue
        try:
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)
        except OSError as error:
            raise UserError(f"cannot write {copy}: {error.strerror}") from None
        print(f"wrote {copy}")
    print(f"Run them with: pytest -m matrix {shlex.quote(str(target))} --device NAME")
    return 0
