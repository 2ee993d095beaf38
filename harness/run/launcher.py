"""Starts jobs in the engine's interpreter: afresh, or as forks of a process that has already imported vLLM."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness import child
from harness.child import keeper
from harness.errors import UserError
from harness.run import folders
from harness.run.clock import Clock
from harness.run.job import Expired, Job
from harness.run.log import Log

SCRATCH = "vllm-matrix-scratch-"
MAX_SERVERS = 2
"""Each holds most of a gigabyte of host memory."""


class JobFailed(Exception):
    """A helper job gave no result."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def engine_python(typed: str | None) -> str:
    """The interpreter of `--matrix-python`. Links stay as they are: a virtual environment's Python is one."""
    found = shutil.which(os.path.expanduser(typed or sys.executable))  # noqa: PTH111 (Path would drop a leading "./")
    if found is None:
        raise UserError(f"--matrix-python={typed} is not a program")
    return str(Path(found).absolute())


class Launcher:
    def __init__(self, python: str) -> None:
        self.python = python
        # A pytest that was killed could not remove its own.
        folders.prune(Path(tempfile.gettempdir()).glob(f"{SCRATCH}*"), seconds=60)
        self.scratch = Path(tempfile.mkdtemp(prefix=SCRATCH))
        self._held = contextlib.ExitStack()
        self._held.enter_context(folders.locked(self.scratch))
        link = self.scratch / "vllm_matrix_child"
        link.symlink_to(Path(child.__file__).parent)
        self._boot = str(link / "boot.py")
        self._servers: dict[str, Job] = {}
        self._unforkable: dict[str, str] = {}

    def start(
        self, request: dict[str, Any], env: Mapping[str, str], log: Log, leases: Sequence[int] = (), role: str = "job"
    ) -> Job:
        """Start a job in a new interpreter."""
        talk, theirs = socket.socketpair()
        output, writer = os.pipe()
        argv = [self.python, self._boot, role, str(theirs.fileno())]
        with theirs, os.fdopen(writer, "wb") as stream:
            process, lifeline = keeper.start(argv, env, stream, stream, (theirs.fileno(), *leases))
        return self._begin(request, lifeline, talk, output, log, process)

    def fork(
        self,
        request: dict[str, Any],
        preload: dict[str, Any],
        env: Mapping[str, str],
        log: Log,
        clock: Clock,
        leases: Sequence[int] = (),
    ) -> Job | None:
        """Fork a job from a server that has this very environment and `preload`. None if that is not safe."""
        key = json.dumps([preload, dict(env)], sort_keys=True)
        server = self._server(key, preload, env, clock)
        if server is None:
            log.say(f"starting afresh: {self._unforkable[key]}")
            return None
        lifeline, keepers = socket.socketpair()
        talk, theirs = socket.socketpair()
        output, writer = os.pipe()
        with keepers, theirs, os.fdopen(writer, "wb"):
            try:
                socket.send_fds(server.talk, [b"."], [keepers.fileno(), theirs.fileno(), writer, *leases])
            except OSError:
                self._servers.pop(key).close()
                lifeline.close()
                talk.close()
                os.close(output)
                return None
        log.feed(server.log.text().encode())
        return self._begin(request, lifeline, talk, output, log)

    def ask(self, request: dict[str, Any], env: Mapping[str, str], clock: Clock) -> dict[str, Any]:
        """Run a job that only gives a result, within the clock's current phase."""
        with self.start(request, env, Log()) as job:
            return result_of(job, clock)

    def stop_servers(self) -> None:
        while self._servers:
            self._servers.popitem()[1].close()

    def close(self) -> None:
        self.stop_servers()
        shutil.rmtree(self.scratch, ignore_errors=True)
        self._held.close()

    def _begin(
        self,
        request: dict[str, Any],
        lifeline: socket.socket,
        talk: socket.socket,
        output: int,
        log: Log,
        process: subprocess.Popen[bytes] | None = None,
    ) -> Job:
        job = Job(lifeline, talk, output, Path(tempfile.mkdtemp(dir=self.scratch)), log, process)
        job.send({**request, "notes": str(job.folder)})
        return job

    def _server(self, key: str, preload: dict[str, Any], env: Mapping[str, str], clock: Clock) -> Job | None:
        if key in self._servers:
            self._servers[key] = self._servers.pop(key)
        elif key not in self._unforkable:
            if len(self._servers) >= MAX_SERVERS:
                self._servers.pop(next(iter(self._servers))).close()
            with contextlib.ExitStack() as stack:
                server = stack.enter_context(self.start(preload, env, Log(), role="server"))
                try:
                    unsafe = result_of(server, clock)["unsafe"]
                except JobFailed as failure:
                    unsafe = f"importing failed: {failure}"
                # An error that was only logged belongs to every case, and each must meet it for itself.
                if unsafe := unsafe or (server.notes() and "importing logged an error"):
                    self._unforkable[key] = unsafe
                else:
                    self._servers[key] = server
                    stack.pop_all()
        return self._servers.get(key)


def result_of(job: Job, clock: Clock) -> dict[str, Any]:
    """Wait for a job's next result, or raise `JobFailed`."""
    try:
        while event := job.next(clock):
            if event["event"] == "result":
                return event
            if event["event"] == "error":
                raise JobFailed(event["chain"][0]["type"], event["chain"][0]["message"])
    except Expired:
        raise JobFailed("TimeoutError", f"no answer within {clock.allowed:g} s") from None
    job.close()
    last = job.log.text().strip().rpartition("\n")[2]
    raise JobFailed("Exit", f"the process ended with return code {job.returncode}: {last[-500:]}")
