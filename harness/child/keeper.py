"""Starts and ends a command under a keeper, which is `tree.py` as a process of its own."""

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

from . import tree


def start(
    argv: Sequence[str],
    env: Mapping[str, str],
    stdout: int | IO[bytes],
    stderr: int | IO[bytes],
    pass_fds: Sequence[int] = (),
    cwd: str | None = None,
) -> tuple[subprocess.Popen[bytes], socket.socket]:
    """Start `argv` under a keeper. Returns the keeper and our end of its lifeline."""
    ours, theirs = socket.socketpair()
    with theirs:
        keeper = subprocess.Popen(
            [sys.executable, "-I", "-S", tree.__file__, *argv],
            stdin=theirs.fileno(),
            stdout=stdout,
            stderr=stderr,
            env=env,
            cwd=cwd,
            pass_fds=pass_fds,
            start_new_session=True,
        )
    return keeper, ours


def release(lifeline: socket.socket) -> int | None:
    """End a kept tree and wait until it is gone. Returns the job's return code, or None if the keeper was killed."""
    with lifeline, contextlib.suppress(OSError, ValueError):
        lifeline.shutdown(socket.SHUT_WR)
        lifeline.settimeout(tree.KILL_PATIENCE + 5)
        return int(lifeline.recv(64))
    return None


def run(
    argv: Sequence[str], env: Mapping[str, str], timeout: float, cwd: str | None = None
) -> subprocess.CompletedProcess[str]:
    """`subprocess.run` under a keeper. A command that cannot be started returns 127.

    Raises `subprocess.TimeoutExpired`, after its processes are gone.
    """
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        keeper, lifeline = start(argv, env, stdout, stderr, cwd=cwd)
        try:
            finished = select.select([lifeline], [], [], timeout)[0]
        finally:
            code = release(lifeline)
            keeper.wait()
        if not finished:
            raise subprocess.TimeoutExpired(list(argv), timeout)
        stdout.seek(0)
        stderr.seek(0)
        output, errors = (stream.read().decode(errors="replace") for stream in (stdout, stderr))
        return subprocess.CompletedProcess(list(argv), -signal.SIGKILL if code is None else code, output, errors)
