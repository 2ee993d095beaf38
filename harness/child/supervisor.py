"""A small process between pytest and a job, which makes sure that no process of the job outlives the job or pytest.

A job is a child process that does one task for pytest, such as testing one engine.

The supervisor adopts the job's orphans. So every process that the job starts stays its descendant, even one that leaves
the process group.

It holds one end of a control socket, and pytest's process holds the other. The kernel closes that socket however pytest
dies. When the socket closes or the job exits, the supervisor kills its descendants by id, writes the job's return code
to the socket, and exits.

Run as a script, it supervises the command in its arguments, and its standard input is the control socket. One is
started for every reading of a device's memory, so this file imports as little as it can.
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
# How long to go on killing. A process that is stuck in a driver call survives even SIGKILL. The memory check after the
# test then reports the memory that it holds.
KILL_SECONDS = 10.0


def adopt_orphans() -> None:
    """Make this process the parent of any descendant whose parent exits."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def descendants(root: int) -> list[int]:
    """Return the ids of all descendants of the process `root`, parents first."""
    children: dict[int, list[int]] = {}
    # Importing pathlib would take as long as all the rest of a supervisor's start.
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:  # noqa: PTH123
            parent = int(stat.read().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(name))
    found = list(children.get(root, ()))
    for pid in found:
        found.extend(children.get(pid, ()))
    return found


def supervise(job: int, control: int) -> None:
    """Wait until the child process `job` exits or `control` closes. Then kill all descendants, and report."""
    wakeup_reader, wakeup_writer = os.pipe()
    os.set_blocking(wakeup_writer, False)
    signal.set_wakeup_fd(wakeup_writer)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    codes: dict[int, int] = {}
    while _reap(codes) and job not in codes:
        ready = select.select([control, wakeup_reader], [], [])[0]
        if control in ready or set(os.read(wakeup_reader, 4096)) != {signal.SIGCHLD}:
            break
    deadline = time.monotonic() + KILL_SECONDS
    while _reap(codes) and time.monotonic() < deadline:
        for pid in descendants(os.getpid()) or [job]:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)
    with contextlib.suppress(OSError):
        os.write(control, b"%d\n" % codes.get(job, -signal.SIGKILL))


def _reap(codes: dict[int, int]) -> bool:
    """Add the return codes of the children that have exited to `codes`. Return whether any child is left."""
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
        os.setsid()  # A job that signals its own process group must not hit its supervisor.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        try:
            os.execvp(argv[0], argv)
        except OSError as error:
            print(f"cannot run {argv[0]}: {error.strerror}", file=sys.stderr, flush=True)
            os._exit(127)
    supervise(job, 0)


if __name__ == "__main__":
    _main(sys.argv[1:])
