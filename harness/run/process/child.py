"""The parent's side of one supervised child."""

from __future__ import annotations

import contextlib
import os
import select
import shutil
import socket
import subprocess
import time
from pathlib import Path

import psutil

from harness.child import incidents, keeper, tree
from harness.child.protocol import wire
from harness.child.protocol.common import Hello, Incident
from harness.run.process import messages
from harness.run.process.clock import Clock
from harness.run.process.log import Log

MAX_STACKS = 32
LAST_OUTPUT_BYTES = 256 * 2**10
_POLL_SECONDS = 0.25
_CHUNK = 2**16


class Expired(Exception):
    """The phase passed its deadline."""


class Child:
    """Closing it ends every process that it started."""

    def __init__(
        self,
        lifeline: socket.socket,
        talk: socket.socket,
        output: int,
        folder: Path,
        log: Log,
        process: subprocess.Popen[bytes] | None = None,
    ) -> None:
        self.talk = talk
        self.forked = process is None
        self.folder = folder
        self.log = log
        self.returncode: int | None = None
        self.pids: set[int] = set()
        """Every process seen below the keeper."""
        self._lifeline = lifeline
        self._output = output
        self._process = process
        self._keeper: int | None = None
        self._received = bytearray()
        self._last_output = bytearray()
        self._open: set[int] = {talk.fileno(), output}
        self._incidents: list[Incident] | None = None
        self._last_heard = time.monotonic()
        os.set_blocking(output, False)

    def __enter__(self) -> Child:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def send(self, message: wire.Message) -> None:
        """A child that cannot take this has died or hung, which `next` then reports."""
        with contextlib.suppress(OSError):
            self.talk.settimeout(60)
            self.talk.sendall(wire.encode(message))

    def next(self, clock: Clock) -> wire.Message | None:
        """The child's next message, or None once it has exited."""
        while True:
            line, found, rest = self._received.partition(b"\n")
            if found:
                self._received = rest
                self._drain()
                message = messages.parse(line)
                if not isinstance(message, Hello):
                    return message
                self._keeper = message.keeper
                continue
            clock.on_wait()
            if (remaining := clock.remaining()) <= 0:
                raise Expired
            poll = select.poll()
            for descriptor in (*self._open, self._lifeline.fileno()):
                poll.register(descriptor, select.POLLIN)
            ready = {descriptor for descriptor, _ in poll.poll(1000 * min(remaining, _POLL_SECONDS))}
            if ready:
                self._last_heard = time.monotonic()
            if self._output in ready:
                self._drain()
            if self.talk.fileno() in ready:
                self._receive()
            elif self._lifeline.fileno() in ready:
                return None

    def silence(self) -> float:
        """The seconds since the child last printed or sent anything."""
        return time.monotonic() - self._last_heard

    def last_output(self) -> str:
        """The end of what this child printed. Its log may have other children's output too."""
        return self._last_output.decode(errors="replace")

    def processes(self) -> list[int]:
        found = tree.descendants(self._keeper) if self._keeper else []
        self.pids.update(found)
        return found

    def stacks(self) -> str:
        """Ask each process in turn where its Python threads stand."""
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
        """What befell the job's processes, earliest first."""
        if self._incidents is not None:
            return self._incidents
        path = self.folder / incidents.INCIDENTS
        # The last piece is empty, or a line that its writer did not live to finish.
        lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        found = [message for message in map(messages.parse, lines) if isinstance(message, Incident)]
        return sorted(found, key=lambda incident: incident.time)

    def close(self) -> None:
        if self._incidents is not None:
            return
        self.returncode = keeper.release(self._lifeline)
        if self._process:
            self._process.wait()
        self._drain()
        self.talk.close()
        os.close(self._output)
        self._incidents = self.incidents()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _receive(self) -> None:
        try:
            chunk = self.talk.recv(16 * _CHUNK)
        except ConnectionError:
            chunk = b""
        self._received += chunk
        if not chunk:
            self._open.discard(self.talk.fileno())

    def _drain(self) -> None:
        """Take what is in the pipe now, and no more: a flood must not keep us from the deadline."""
        with contextlib.suppress(BlockingIOError):
            if chunk := os.read(self._output, 16 * _CHUNK):
                self.log.feed(chunk)
                self._last_output += chunk
                del self._last_output[:-LAST_OUTPUT_BYTES]
            else:
                self._open.discard(self._output)
