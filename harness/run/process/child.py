"""One running child process, as pytest's process sees it: its messages, its output, its stacks and its end.

A job is the task of one child process. Its supervisor is a process that reports how the job exited, and kills whatever
the job leaves running. An incident is a logged error, an exit or a sent signal that one of the job's processes
recorded. A phase is a part of the job that has a deadline, such as building the engine.
"""

from __future__ import annotations

import contextlib
import os
import select
import shutil
import socket
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

from harness.child import incidents, supervised, supervisor
from harness.child.protocol import wire
from harness.child.protocol.common import Hello, Incident
from harness.run.process import messages
from harness.run.process.clock import Clock
from harness.run.process.log import Log

MAX_STACKS = 32
"""The most processes whose stacks are collected after a timeout."""
LAST_OUTPUT_BYTES = 256 * 2**10
_POLL_SECONDS = 0.25
_CHUNK = 2**16


class Expired(Exception):
    """The current phase passed its deadline."""


class Child:
    """A running job. Closing it kills every process that the job started."""

    def __init__(
        self,
        control: socket.socket,
        channel: socket.socket,
        output: int,
        folder: Path,
        log: Log,
        process: subprocess.Popen[bytes] | None = None,
    ) -> None:
        """Take over the sockets and the pipe of a job that has just started.

        `control` is the socket to the job's supervisor (see `harness.child.supervisor`), and `channel` the one to the
        job. `output` is the pipe with all that the job prints, which goes to `log`. The job writes its incidents to
        `folder`. `process` is the supervisor, or None if the job was forked from a process
        that had already imported vLLM.
        """
        self.channel = channel
        self.forked = process is None
        self.folder = folder
        self.log = log
        self.returncode: int | None = None
        self.pids: set[int] = set()
        """The id of every process of the job that `processes` has found so far."""
        self.early_seconds: dict[str, float] = {}
        """The duration of each phase that the job went through before its case had the device."""
        self._put_back: list[wire.Message] = []
        self._control = control
        self._output = output
        self._process = process
        self._supervisor_pid: int | None = None
        self._received = bytearray()
        self._last_output = bytearray()
        self._open: set[int] = {channel.fileno(), output}
        self._incidents: list[Incident] | None = None
        self._last_heard = time.monotonic()
        os.set_blocking(output, False)

    def __enter__(self) -> Child:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def send(self, message: wire.Message) -> None:
        """Send a message. An error is ignored: it means that the child has died or hangs, which `next` reports."""
        with contextlib.suppress(OSError):
            self.channel.settimeout(60)
            self.channel.sendall(wire.encode(message))

    def next(self, clock: Clock) -> wire.Message | None:
        """Wait for the child's next message, and return it. Return None once the child has exited.

        Raises `Expired` at the deadline of the clock's phase, and `OverBudget` at the whole run's time limit.
        """
        if self._put_back:
            return self._put_back.pop(0)
        while True:
            line, found, rest = self._received.partition(b"\n")
            if found:
                self._received = rest
                self._drain()
                message = messages.parse(line)
                if not isinstance(message, Hello):  # `Hello` only tells us the supervisor's process id.
                    return message
                self._supervisor_pid = message.supervisor_pid
                continue
            clock.on_wait()
            if (remaining := clock.remaining()) <= 0:
                raise Expired
            poll = select.poll()
            for descriptor in (*self._open, self._control.fileno()):
                poll.register(descriptor, select.POLLIN)
            ready = {descriptor for descriptor, _ in poll.poll(1000 * min(remaining, _POLL_SECONDS))}
            if ready:
                self._last_heard = time.monotonic()
            if self._output in ready:
                self._drain()
            if self.channel.fileno() in ready:
                self._receive()
            elif self._control.fileno() in ready:
                return None

    def put_back(self, read: Sequence[wire.Message]) -> None:
        """Make `next` return these messages again."""
        self._put_back = list(read)

    def is_closed(self) -> bool:
        return self._incidents is not None

    def has_ended(self) -> bool:
        poll = select.poll()
        poll.register(self._control, select.POLLIN)
        return bool(poll.poll(0))

    def silence(self) -> float:
        """Return the seconds since the child last printed or sent anything."""
        return time.monotonic() - self._last_heard

    def last_output(self) -> str:
        """Return the end of what this child printed. `log` may hold other children's output too."""
        return self._last_output.decode(errors="replace")

    def processes(self) -> list[int]:
        """Return the ids of the job's running processes."""
        found = supervisor.descendants(self._supervisor_pid) if self._supervisor_pid else []
        self.pids.update(found)
        return found

    def stacks(self) -> str:
        """Make each of the job's processes write its Python stacks, and return that text."""
        path = self.folder / incidents.STACKS
        for pid in self.processes()[:MAX_STACKS]:
            with contextlib.suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                with path.open("a") as file:
                    file.write(f"\nProcess {pid} ({process.name()}, {process.status()}):\n")
                process.send_signal(incidents.STACK_SIGNAL)
                time.sleep(0.2)
        return path.read_text(errors="replace").strip() if path.exists() else ""

    def incidents(self) -> list[Incident]:
        """Return the incidents that the job's processes recorded, earliest first. See `harness.child.incidents`."""
        if self._incidents is not None:
            return self._incidents
        path = self.folder / incidents.INCIDENTS
        # The last piece is empty, or is a line whose writer died before finishing it.
        lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        found = [message for message in map(messages.parse, lines) if isinstance(message, Incident)]
        return sorted(found, key=lambda incident: incident.time)

    def close(self) -> None:
        """Kill what is left of the job, set `returncode`, and remove its folder. A second call does nothing."""
        if self.is_closed():
            return
        self.returncode = supervised.stop(self._control)
        if self._process:
            self._process.wait()
        self._drain()
        self.channel.close()
        os.close(self._output)
        self._incidents = self.incidents()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _receive(self) -> None:
        try:
            chunk = self.channel.recv(16 * _CHUNK)
        except ConnectionError:
            chunk = b""
        self._received += chunk
        if not chunk:
            self._open.discard(self.channel.fileno())

    def _drain(self) -> None:
        """Read from the output pipe once. A loop would let a child that prints without end outlast its deadline."""
        with contextlib.suppress(BlockingIOError):
            if chunk := os.read(self._output, 16 * _CHUNK):
                self.log.feed(chunk)
                self._last_output += chunk
                del self._last_output[:-LAST_OUTPUT_BYTES]
            else:
                self._open.discard(self._output)
