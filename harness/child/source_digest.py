"""Detects a change in the code of vLLM or its plugins that their version numbers do not show.

An editable install, or a checkout on `PYTHONPATH`, keeps its version while its files change.
"""

from __future__ import annotations

import contextlib
import importlib.util
from collections.abc import Iterable, Iterator
from pathlib import Path

from .fingerprint import digest


def source_digest(modules: Iterable[str]) -> str:
    """A digest of the path, size and modification time of every file of these top-level modules.

    Nothing is imported. A module that is not installed adds nothing.
    """
    stamps = []
    for module in sorted(set(modules)):
        for file in sorted(_files_of(module)):
            with contextlib.suppress(OSError):  # A symbolic link may lead nowhere.
                status = file.stat()
                stamps.append((str(file), status.st_size, status.st_mtime_ns))
    return digest(stamps)


def _files_of(module: str) -> Iterator[Path]:
    """The Python files and the compiled libraries of a module or package."""
    spec = importlib.util.find_spec(module) if module.isidentifier() else None
    if spec is None:
        return
    if spec.origin:
        yield Path(spec.origin)
    for folder in spec.submodule_search_locations or ():
        yield from (file for file in Path(folder).rglob("*") if file.suffix in (".py", ".so"))
