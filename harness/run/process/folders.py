"""Finds the cache folder, locks folders so that only one run at a time uses each, and removes old ones."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

KEEP_SECONDS = 14 * 86400
"""A cached folder that no run has used for this long is removed."""


def cache_root(env: Mapping[str, str]) -> Path:
    """Return the folder for all that the harness keeps from one run to the next."""
    default = Path(env.get("XDG_CACHE_HOME") or Path.home() / ".cache", "vllm-matrix")
    return Path(env.get("VLLM_MATRIX_CACHE") or default).absolute()


@contextlib.contextmanager
def locked(folder: Path, wait: bool = False) -> Iterator[None]:
    """Hold a lock on the folder. The system releases it if this process dies.

    If another process has the lock, this raises `BlockingIOError`, or waits if `wait` is true.
    """
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)


def prune(folders: Iterable[Path], seconds: float) -> None:
    """Remove each folder that is not locked and has not changed for `seconds`."""
    for folder in folders:
        with contextlib.suppress(OSError):
            if time.time() - folder.stat().st_mtime > seconds:
                with locked(folder):
                    shutil.rmtree(folder)
