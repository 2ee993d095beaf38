"""Starts and stops a command under a supervisor, so that none of its processes can be left behind.

The supervisor is `supervisor.py`, run as a separate process. It kills all the command's processes when the command
exits or the control socket closes, and then writes the command's return code to that socket.
"""

from __future__ import annotations

import contextlib
import select
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from typing import IO

from . import supervisor


def start(
    argv: Sequence[str],
    env: Mapping[str, str],
    stdout: int | IO[bytes],
    stderr: int | IO[bytes],
    pass_fds: Sequence[int] = (),
    cwd: str | None = None,
) -> tuple[subprocess.Popen[bytes], socket.socket]:
    """Start `argv` under a supervisor. Return the supervisor's process, and the control socket to pass to `stop`."""
    control, supervisor_end = socket.socketpair()
    with supervisor_end:
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", supervisor.__file__, *argv],
            stdin=supervisor_end.fileno(),
            stdout=stdout,
            stderr=stderr,
            env=env,
            cwd=cwd,
            pass_fds=pass_fds,
            start_new_session=True,
        )
    return process, control


def stop(control: socket.socket) -> int | None:
    """Kill all that is left of a supervised command, and wait until it is gone.

    Return the command's return code, or None if the supervisor itself was killed.
    """
    with control, contextlib.suppress(OSError, ValueError):
        control.shutdown(socket.SHUT_WR)
        control.settimeout(supervisor.KILL_SECONDS + 5)
        return int(control.recv(64))
    return None


def run(
    argv: Sequence[str], env: Mapping[str, str], timeout: float, cwd: str | None = None
) -> subprocess.CompletedProcess[str]:
    """Like `subprocess.run` with captured text output, but under a supervisor.

    A command that cannot be started has the return code 127. After `timeout` seconds this kills the command's processes
    and raises `subprocess.TimeoutExpired`.
    """
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        process, control = start(argv, env, stdout, stderr, cwd=cwd)
        try:
            finished = select.select([control], [], [], timeout)[0]
        finally:
            code = stop(control)
            process.wait()
        if not finished:
            raise subprocess.TimeoutExpired(list(argv), timeout)
        stdout.seek(0)
        stderr.seek(0)
        output, errors = (stream.read().decode(errors="replace") for stream in (stdout, stderr))
        return subprocess.CompletedProcess(list(argv), -signal.SIGKILL if code is None else code, output, errors)
