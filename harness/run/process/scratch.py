"""A run's scratch folder, which goes however the run ends."""

from __future__ import annotations

import contextlib
import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from harness.run.process import folders

PREFIX = "vllm-matrix-scratch-"
_CLAIMED = "claimed"
# `read` returns once nobody has the other end of the pipe. A CI service signals every process of a job that it ends.
_SWEEP = "trap '' INT TERM HUP; read -r line; command -p rm -rf -- \"$0\""
_UNCLAIMED_SECONDS = 60
# A socket's path has at most 107 bytes, and vLLM names its own by a UUID.
_LONGEST_TMPDIR = 107 - 37


class Scratch:
    """A killed pytest cannot remove its folder, so a shell waits to do that."""

    def __init__(self) -> None:
        temporary = Path(tempfile.gettempdir())
        _clear(temporary)
        self.path = temporary / f"{PREFIX}{secrets.token_hex(4)}"
        waits_on, self.in_use = os.pipe()
        """The folder stays while a process has this descriptor, and so may still write there."""
        self._sweeper = subprocess.Popen(
            ["/bin/sh", "-c", _SWEEP, self.path],
            stdin=waits_on,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        os.close(waits_on)
        self._held = contextlib.ExitStack()
        self._held.callback(os.close, self.in_use)
        self.path.mkdir(mode=0o700)
        self._held.enter_context(folders.locked(self.path))
        (self.path / _CLAIMED).touch()

    def as_tmpdir(self, env: Mapping[str, str]) -> Mapping[str, str]:
        """A killed engine leaves its sockets and folders in `TMPDIR`. One that a case names itself is left alone."""
        is_inherited = env.get("TMPDIR") == os.environ.get("TMPDIR")
        has_room = len(bytes(self.path)) <= _LONGEST_TMPDIR
        return {**env, "TMPDIR": str(self.path)} if is_inherited and has_room else env

    def close(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        self._sweeper.kill()
        self._sweeper.wait()
        self._held.close()


def _clear(temporary: Path) -> None:
    """Remove the folders of runs that were killed together with their shell, as when a container is stopped."""
    found = list(temporary.glob(f"{PREFIX}*"))
    # One that is not claimed yet may be about to be locked. Another user's cannot be looked into.
    folders.prune([folder for folder in found if os.path.lexists(folder / _CLAIMED)], seconds=0)
    folders.prune(found, _UNCLAIMED_SECONDS)
