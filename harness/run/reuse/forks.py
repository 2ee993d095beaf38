"""Starts a job as a fork of a fork server: a process that has already imported vLLM. See `child.fork_server`.

A job is the task of one child process. `imports` is the job that a server runs once, before any fork. A case is one
test: one combination of a matrix's values. Its reservation has its environment variables and the locks on its cards.
"""

from __future__ import annotations

import contextlib
import os
import socket
import threading
from collections.abc import Mapping

from harness.child.fingerprint import digest
from harness.child.protocol.common import Job, Logged, Preloaded
from harness.judging.failure import NoVerdict
from harness.run.context import Context
from harness.run.observing.observe import cut_off
from harness.run.process.child import Child
from harness.run.process.clock import OverBudget
from harness.run.process.launcher import JobFailed, Launcher, answer_of
from harness.run.process.log import Log
from harness.run.reserving.reservation import Reservation
from harness.run.reserving.turn import acquire

MAX_SERVERS = 2
"""How many fork servers may run at once, unless more have a job. Each holds most of a gigabyte of host memory."""


class ForkServers:
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._servers: dict[str, Child] = {}
        """The running servers, by a digest of their imports and environment. The least recently used is first."""
        self._unforkable: dict[str, str] = {}
        """For each digest whose server was not safe to fork, the reason."""
        self._jobs: dict[Child, str] = {}
        """The forked jobs that may still be running, each with its server's digest."""
        self._lock = threading.Lock()
        """A case that starts early forks from another thread."""

    def fork(self, context: Context, reservation: Reservation, job: Job, imports: Job) -> Child | None:
        """Start `job` as a fork of a server that has the reservation's environment and has run `imports`.

        Return None if forking is not safe or the server has died. The caller then starts a new process.
        """
        acquire(self._lock, context.clock)
        try:
            return self._fork(context, reservation, job, imports)
        finally:
            self._lock.release()

    def stop(self) -> None:
        """End the servers, and with them every job that they have forked."""
        with self._lock:
            while self._servers:
                self._servers.popitem()[1].close()

    def _fork(self, context: Context, reservation: Reservation, job: Job, imports: Job) -> Child | None:
        key = digest([imports, reservation.env])
        server = self._server(key, imports, reservation.env, context)
        if server is None:
            context.log.say(f"starting afresh: {self._unforkable[key]}")
            return None
        control, their_control = socket.socketpair()
        channel, their_channel = socket.socketpair()
        output, writer = os.pipe()
        with their_control, their_channel, os.fdopen(writer, "wb"):
            try:
                # The server forks when it gets these descriptors. The byte means nothing: one is needed to carry them.
                socket.send_fds(
                    server.channel, [b"."], [their_control.fileno(), their_channel.fileno(), writer, *reservation.locks]
                )
            except OSError:  # The server has died.
                self._servers.pop(key).close()
                control.close()
                channel.close()
                os.close(output)
                return None
        context.log.feed(server.log.text().encode())
        child = self._launcher.hand_over(job, control, channel, output, context.log)
        self._jobs = {each: its_key for each, its_key in self._jobs.items() if not each.is_closed()} | {child: key}
        return child

    def _server(self, key: str, imports: Job, env: Mapping[str, str], context: Context) -> Child | None:
        """Return the server for `key`, and start it if needed. Return None if it is not safe to fork."""
        if key in self._servers:
            self._servers[key] = self._servers.pop(key)
        elif key not in self._unforkable:
            # A job would end with its server.
            in_use = {its_key for child, its_key in self._jobs.items() if not child.is_closed()}
            unused = [each for each in self._servers if each not in in_use]
            while unused and len(self._servers) >= MAX_SERVERS:
                self._servers.pop(unused.pop(0)).close()
            with contextlib.ExitStack() as stack:
                server = stack.enter_context(self._launcher.start(imports, env, Log(), role="server"))
                if unsafe := _why_unsafe(server, context):
                    self._unforkable[key] = unsafe
                else:
                    self._servers[key] = server
                    stack.pop_all()
        return self._servers.get(key)


def _why_unsafe(server: Child, context: Context) -> str | None:
    """Wait for a new server's imports. Return why it must not be forked, or None if it may be."""
    try:
        with context.log.awaiting(server.log):
            unsafe = answer_of(server, Preloaded, context.clock).unsafe
    except KeyboardInterrupt:
        context.log.feed(server.log.text().encode())
        raise
    except OverBudget:  # The server imports on this case's behalf, so the case gets the stacks and the log of a hang.
        failure = cut_off(server, context.clock)
        context.log.feed(server.log.text().encode())
        raise NoVerdict(failure) from None
    except JobFailed as failure:
        return f"importing failed: {failure}"
    # An error that was logged during the import concerns every case. A fork would not log it again, so each case must
    # import for itself.
    logged = any(isinstance(incident, Logged) for incident in server.incidents())
    return unsafe or ("importing logged an error" if logged else None)
