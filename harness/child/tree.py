"""Keeps a process tree: nothing that a job started outlives it, or outlives pytest.

A keeper is a small process between pytest and a job. It adopts the job's orphans, so every process that the job
started stays its descendant, even one that left the process group. It holds one end of a socket, the lifeline. When
the job exits, or the lifeline closes (which the kernel does however pytest dies), it kills its descendants by id,
writes the job's return code to the lifeline and exits.

Run as a script, it keeps the command in its arguments, with the lifeline as its standard input. It starts for
every reading of a device's memory, so it imports little.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import select
import signal
import sys
import time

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
    # Importing pathlib would take as long as all the rest of a keeper's start.
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:  # noqa: PTH123
            parent = int(stat.read().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(name))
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
