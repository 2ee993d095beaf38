"""Keeps a process tree: nothing that a job started outlives it, or outlives pytest.

A keeper is a small process between pytest and a job. It adopts the job's orphans, so every process that the job
started stays its descendant, even one that left the process group. It holds one end of a socket, the lifeline. When
the job exits, or the lifeline closes (which the kernel does however pytest dies), it kills its descendants by id,
writes the job's return code to the lifeline and exits.

Run as a script, it keeps the command in its arguments, with the lifeline as its standard input.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

PR_SET_CHILD_SUBREAPER = 36
# A process stuck in a driver call ignores even SIGKILL. The memory gate reports what it holds.
KILL_PATIENCE = 10.0


def adopt_orphans() -> None:
    """Make this process the parent of any descendant that loses its own."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def descendants(root: int) -> list[int]:
    """The ids of every process below `root`, parents first."""
    children: dict[int, list[int]] = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            parent = int(stat.read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(stat.parent.name))
    found = list(children.get(root, ()))
    for pid in found:
        found.extend(children.get(pid, ()))
    return found


def keep(job: int, lifeline: int) -> None:
    """Wait until our child `job` exits or the lifeline closes, end every descendant, and report the return code."""
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    codes: dict[int, int] = {}
    while _reap(codes) and job not in codes:
        ready = select.select([lifeline, woken], [], [])[0]
        if lifeline in ready or set(os.read(woken, 4096)) != {signal.SIGCHLD}:
            break
    deadline = time.monotonic() + KILL_PATIENCE
    while _reap(codes) and time.monotonic() < deadline:
        for pid in descendants(os.getpid()) or [job]:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)
    with contextlib.suppress(OSError):
        os.write(lifeline, b"%d\n" % codes.get(job, -signal.SIGKILL))


def _reap(codes: dict[int, int]) -> bool:
    """Collect the return codes of children that have exited. False once we have no child."""
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return False
        if not pid:
            return True
        codes[pid] = os.waitstatus_to_exitcode(status)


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
            [sys.executable, "-I", "-S", __file__, *argv],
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
        lifeline.settimeout(KILL_PATIENCE + 5)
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


def _main(argv: list[str]) -> None:
    adopt_orphans()
    job = os.fork()
    if not job:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.setsid()  # A job that signals its own process group must not hit its keeper.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        try:
            os.execvp(argv[0], argv)
        except OSError as error:
            print(f"cannot run {argv[0]}: {error.strerror}", file=sys.stderr, flush=True)
            os._exit(127)
    keep(job, 0)


if __name__ == "__main__":
    _main(sys.argv[1:])
