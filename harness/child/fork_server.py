"""Imports vLLM once and forks a kept process for each job, as long as no device's runtime has started."""

from __future__ import annotations

import contextlib
import gc
import os
import re
import socket
import sys
import threading
from pathlib import Path

from . import tree

MAX_DESCRIPTORS = 200
_HARMLESS_DEVICE = re.compile(r"/dev/(null|zero|u?random|tty|pts/|shm/)")
_RUNTIMES = ("cuda", "xpu", "npu", "mlu", "vacc")


def serve(descriptor: int) -> int:
    """Returns only in a forked job, with the descriptor of that job's channel."""
    control = socket.socket(fileno=descriptor)
    gc.freeze()  # Or each job's first collection copies every page that it shares with us.
    while True:
        taken, took = os.pipe()
        if not os.fork():  # The next job's keeper, forked while this job runs: a fork of vLLM takes a while.
            os.close(taken)
            return _fork_job(control, took)
        os.close(took)
        if not os.read(taken, 1):
            os._exit(0)
        os.close(taken)
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def _fork_job(control: socket.socket, took: int) -> int:
    """Wait for a job, become its keeper, and return the job's channel in the child."""
    message, descriptors, _, _ = socket.recv_fds(control, 1, MAX_DESCRIPTORS)
    if not message:
        os._exit(0)
    os.write(took, b".")
    os.close(took)
    control.close()
    lifeline, channel, output = descriptors[:3]  # Any others are leases, which the keeper holds open.
    tree.adopt_orphans()
    if job := os.fork():
        try:
            tree.keep(job, lifeline)
        finally:
            os._exit(0)
    os.setsid()
    os.close(lifeline)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(output)
    return channel


def why_unsafe() -> str | None:
    """Why a fork of this process might differ from a fresh one."""
    torch = sys.modules.get("torch")
    for runtime in _RUNTIMES:
        if getattr(vars(torch).get(runtime) if torch else None, "is_initialized", bool)():
            return f"importing started the {runtime} runtime"
    for descriptor in Path("/proc/self/fd").glob("*"):
        target = str(descriptor.resolve())
        if target.startswith("/dev/") and not _HARMLESS_DEVICE.match(target):
            return f"importing opened {target}"
    if threading.active_count() > 1:
        return "importing started a thread"
    return None
