"""Runs one job: reads it from pytest's process, passes it to its module in `jobs`, and reports any exception.

A job is one task for this child process, such as testing one engine. A fork server is a child that imports vLLM once,
and then forks a copy of itself for each job. The channel is the socket to pytest's process.
"""

from __future__ import annotations

import gc
import importlib
import os
import sys
import traceback
from typing import Any

from . import fork_safety, fork_server, incidents, inspection, loopback
from .channel import Channel
from .protocol.common import Hello, Job, Preloaded, Start


def main(role: str, descriptor: int) -> None:
    """Run as a `job`, a fork `server` or an `inspection` server. `descriptor` is the socket that requests come on."""
    if role == "inspection":
        inspection.serve(descriptor)
        return
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    if role == "server":
        descriptor = _serve(descriptor)
    channel = Channel(descriptor)
    job = _begin(channel)
    try:
        built_an_engine = _module(job).run(job, channel)
    except (Exception, SystemExit, KeyboardInterrupt) as error:
        traceback.print_exc()
        channel.send(incidents.describe(error))
        built_an_engine = False
    if not built_an_engine:
        # A normal exit takes a second to unload torch. Only a job with an engine needs that, because its shutdown is
        # part of the test.
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)
    # Python would search all of torch and vLLM for reference cycles as it ends, with the device still held. Freezing
    # skips that search. Exit handlers and the destructors of libraries still run.
    gc.freeze()


def _serve(descriptor: int) -> int:
    """Run a fork server. This returns only in a forked job, with the descriptor of that job's channel."""
    channel = Channel(os.dup(descriptor))
    imports = _begin(channel)
    _module(imports).preload(imports)
    channel.send(Preloaded(fork_safety.why_unsafe()))
    return fork_server.serve(descriptor)


def _begin(channel: Channel) -> Job:
    """Receive the job, start recording errors and worker exits, and send pytest's process the supervisor's id.

    The supervisor is this process's parent. It kills whatever the job leaves running.
    """
    start = channel.receive(Start)
    os.environ[incidents.JOB_FOLDER_VARIABLE] = start.folder
    incidents.watch()
    loopback.restrict_listeners()
    channel.send(Hello(supervisor_pid=os.getppid()))
    return start.job


def _module(job: Job) -> Any:
    return importlib.import_module(f".jobs.{job.module}", __package__)
