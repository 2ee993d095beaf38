"""Keeps one compile cache for each distinct engine.

vLLM's own cache key leaves some settings out. With one cache for all, a test of one value of such a setting would
load a graph that was compiled for another value.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from harness.run.process import folders

_SUBFOLDERS = {"VLLM_CACHE_ROOT": "vllm", "TORCHINDUCTOR_CACHE_DIR": "inductor", "TRITON_CACHE_DIR": "triton"}
_COMPLETE = "complete"
"""The name of the file that marks a cache as safe to use again."""
_DROPPED = "dropped"
"""The name of the file that overrules that mark. The next engine may already be running when the last one's output is
found wrong, and it marks the cache as complete when it ends."""


@dataclass(frozen=True)
class Cache:
    folder: Path
    warm: bool
    """The folder has files from an earlier engine."""

    def variables(self) -> dict[str, str]:
        """Return the environment variables that make vLLM, Inductor and Triton use this folder."""
        return {name: str(self.folder / part) for name, part in _SUBFOLDERS.items()}

    def mark_complete(self) -> None:
        """Let later engines use this cache. Call it only if the engine ended cleanly, or files may be half written."""
        if _has_files(self.folder):
            (self.folder / _COMPLETE).touch()


def root(env: Mapping[str, str]) -> Path:
    """Return the folder that holds all lasting caches."""
    return folders.cache_root(env) / "compile"


@contextlib.contextmanager
def empty(scratch: Path) -> Iterator[Cache]:
    """Yield an empty cache, which is removed afterwards."""
    with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
        yield Cache(Path(folder), warm=False)


@contextlib.contextmanager
def persistent(caches: Path, key: str, scratch: Path, as_left: bool = False) -> Iterator[Cache]:
    """Lock and yield the cache for `key`, or an empty one if another run has it or its folder cannot be written.

    A cache that is incomplete or dropped is emptied first. `as_left` keeps its files, to see if they cause a failure.
    """
    with contextlib.ExitStack() as stack:
        folder = caches / key
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(folders.locked(folder))
            os.utime(folder)
            is_safe = (folder / _COMPLETE).exists() and not (folder / _DROPPED).exists()
            cache = Cache(folder, warm=_has_files(folder) if as_left else is_safe)
            (folder / _COMPLETE).unlink(missing_ok=True)
            if not cache.warm:
                (folder / _DROPPED).unlink(missing_ok=True)
                for part in _SUBFOLDERS.values():
                    shutil.rmtree(folder / part, ignore_errors=True)
        except OSError:
            cache = stack.enter_context(empty(scratch))
        yield cache


def drop(folder: Path) -> None:
    """Make the next engine start with an empty cache. The code compiled here may be why some output was wrong."""
    with contextlib.suppress(OSError):
        (folder / _DROPPED).touch()


def _has_files(folder: Path) -> bool:
    return any(path.is_file() for part in _SUBFOLDERS.values() for path in (folder / part).rglob("*"))


def prune(caches: Path) -> None:
    """Remove the caches that no run has used for a while."""
    folders.prune(caches.glob("*"), folders.KEEP_SECONDS)
