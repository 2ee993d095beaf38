"""The temporary folder of a run, which is removed however the run ends."""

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
"""The name of a file that is created in a scratch folder once its run has locked it."""
# The shell's `read` returns once no process has the other end of its pipe. The shell ignores signals, because a CI
# service that cancels a job sends them to every process.
_CLEAN_UP = "trap '' INT TERM HUP; read -r line; command -p rm -rf -- \"$0\""
_UNCLAIMED_SECONDS = 60
"""A folder that is not locked and has no `claimed` file is removed once it is this old."""
# A socket's path has at most 107 bytes. vLLM's sockets in `TMPDIR` are named by a UUID, which takes 37 with its slash.
_LONGEST_TMPDIR = 107 - 37


class Scratch:
    """Creates the folder, and starts a shell that removes it if pytest is killed before `close`."""

    def __init__(self) -> None:
        temporary = Path(tempfile.gettempdir())
        _remove_abandoned(temporary)
        self.path = temporary / f"{PREFIX}{secrets.token_hex(4)}"
        waits_on, self.in_use = os.pipe()
        """Each child process inherits `in_use`. The shell removes the folder only after every process has closed it."""
        self._cleaner = subprocess.Popen(
            ["/bin/sh", "-c", _CLEAN_UP, self.path],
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
        """Return `env` with `TMPDIR` set to this folder, so that what a killed engine leaves there is removed too.

        `env` is not changed if the test case sets `TMPDIR`, or if this folder's path is too long for vLLM's sockets.
        """
        is_inherited = env.get("TMPDIR") == os.environ.get("TMPDIR")
        has_room = len(bytes(self.path)) <= _LONGEST_TMPDIR
        return {**env, "TMPDIR": str(self.path)} if is_inherited and has_room else env

    def close(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        self._cleaner.kill()
        self._cleaner.wait()
        self._held.close()


def _remove_abandoned(temporary: Path) -> None:
    """Remove the folders of runs that were killed together with their shell, as when a container is stopped."""
    found = list(temporary.glob(f"{PREFIX}*"))
    # A folder without the `claimed` file may be one that a new run is about to lock, so it is removed only if it is
    # old. `lexists` does not raise for another user's folder.
    folders.prune([folder for folder in found if os.path.lexists(folder / _CLAIMED)], seconds=0)
    folders.prune(found, _UNCLAIMED_SECONDS)
