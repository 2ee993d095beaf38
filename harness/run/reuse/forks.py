"""Starts a job as a fork of a process that has already imported vLLM."""

from __future__ import annotations

import contextlib
import os
import socket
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

MAX_SERVERS = 2
"""Each holds most of a gigabyte of host memory."""


class ForkServers:
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._servers: dict[str, Child] = {}
        """The one that was used longest ago comes first."""
        self._unforkable: dict[str, str] = {}

    def fork(self, context: Context, reservation: Reservation, job: Job, imports: Job) -> Child | None:
        """Fork from a server that has this very environment and `imports`. None if that is not safe."""
        key = digest([imports, reservation.env])
        server = self._server(key, imports, reservation.env, context)
        if server is None:
            context.log.say(f"starting afresh: {self._unforkable[key]}")
            return None
        lifeline, keepers = socket.socketpair()
        talk, theirs = socket.socketpair()
        output, writer = os.pipe()
        with keepers, theirs, os.fdopen(writer, "wb"):
            try:
                socket.send_fds(server.talk, [b"."], [keepers.fileno(), theirs.fileno(), writer, *reservation.locks])
            except OSError:  # The server has died.
                self._servers.pop(key).close()
                lifeline.close()
                talk.close()
                os.close(output)
                return None
        context.log.feed(server.log.text().encode())
        return self._launcher.hand_over(job, lifeline, talk, output, context.log)

    def stop(self) -> None:
        while self._servers:
            self._servers.popitem()[1].close()

    def _server(self, key: str, imports: Job, env: Mapping[str, str], context: Context) -> Child | None:
        if key in self._servers:
            self._servers[key] = self._servers.pop(key)
        elif key not in self._unforkable:
            if len(self._servers) >= MAX_SERVERS:
                self._servers.pop(next(iter(self._servers))).close()
            with contextlib.ExitStack() as stack:
                server = stack.enter_context(self._launcher.start(imports, env, Log(), role="server"))
                if unsafe := _why_unsafe(server, context):
                    self._unforkable[key] = unsafe
                else:
                    self._servers[key] = server
                    stack.pop_all()
        return self._servers.get(key)


def _why_unsafe(server: Child, context: Context) -> str | None:
    try:
        with context.log.awaiting(server.log):
            unsafe = answer_of(server, Preloaded, context.clock).unsafe
    except KeyboardInterrupt:
        context.log.feed(server.log.text().encode())
        raise
    except OverBudget:  # The import is the case's own, and so is a hang in it.
        failure = cut_off(server, context.clock)
        context.log.feed(server.log.text().encode())
        raise NoVerdict(failure) from None
    except JobFailed as failure:
        return f"importing failed: {failure}"
    # An error that was only logged belongs to every case, and each must meet it for itself.
    logged = any(isinstance(incident, Logged) for incident in server.incidents())
    return unsafe or ("importing logged an error" if logged else None)
