"""A process that has imported vLLM once, and forks a copy of itself for each job, which saves that job the import.

A job is one task from pytest's process, such as testing one engine. Each job gets two processes: a supervisor, which
kills whatever the job leaves running (see `supervisor.py`), and the supervisor's child, which does the job. The job's
channel is its socket to pytest's process.
"""

from __future__ import annotations

import contextlib
import gc
import os
import socket

from . import supervisor

MAX_DESCRIPTORS = 200
"""The most file descriptors that one request can carry."""


def serve(descriptor: int) -> int:
    """Fork a job for each request on the socket `descriptor`, and exit when that socket closes.

    This returns only in a forked job, with the descriptor of that job's channel.
    """
    requests = socket.socket(fileno=descriptor)
    # Without this, each job's first garbage collection would copy every page that it shares with this process.
    gc.freeze()
    while True:
        job_taken_reader, job_taken_writer = os.pipe()
        if not os.fork():
            # This child will supervise the next job. It is forked in advance, because forking vLLM is slow.
            os.close(job_taken_reader)
            return _fork_job(requests, job_taken_writer)
        os.close(job_taken_writer)
        if not os.read(job_taken_reader, 1):
            os._exit(0)
        os.close(job_taken_reader)
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def _fork_job(requests: socket.socket, job_taken_writer: int) -> int:
    """Wait for a request, fork its job, and supervise it. This returns only in the job, with its channel."""
    message, descriptors, _, _ = socket.recv_fds(requests, 1, MAX_DESCRIPTORS)
    if not message:
        os._exit(0)
    os.write(job_taken_writer, b".")
    os.close(job_taken_writer)
    requests.close()
    # These are the supervisor's socket to pytest, the job's channel, and the job's log. Any further descriptors are the
    # locks that reserve cards for the job. The supervisor keeps them open.
    control, channel, output = descriptors[:3]
    supervisor.adopt_orphans()
    if job := os.fork():
        try:
            supervisor.supervise(job, control)
        finally:
            os._exit(0)
    os.setsid()
    os.close(control)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(output)
    return channel
