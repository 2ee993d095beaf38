"""Saves most of the time that vLLM takes to inspect a model class that it has not seen before.

For each such class, vLLM starts a new Python process, which imports vLLM, imports the class, and notes what the class
supports. Importing vLLM is most of that work. So one process, the inspection server, does that import once, and each
inspection is a fork of it.

The inspection server is not a fork of the process that builds the engine, which has imported far more. A class that
cannot be imported in a new process must fail here too.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import pickle
import runpy
import select
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any

from . import fork_safety, fork_server

MODULE = "vllm.model_executor.models.registry"
"""vLLM runs `python -m` with this module, and writes the task to its standard input."""


class InspectionServer:
    """The link to an inspection server. Every later fork of this process can use it."""

    def __init__(self) -> None:
        """Start the server. It imports nothing of vLLM until the first inspection, or `import_now`."""
        self._requests, theirs = socket.socketpair()
        with theirs:
            argv = [sys.executable, str(Path(__file__).with_name("boot.py")), "inspection", str(theirs.fileno())]
            # vLLM too discards the output of an inspection that succeeds.
            quiet = subprocess.DEVNULL
            self._process = subprocess.Popen(argv, stdin=quiet, stdout=quiet, stderr=quiet, pass_fds=[theirs.fileno()])

    def import_now(self) -> None:
        """Make the server import vLLM without waiting for an inspection. It gets a request that has no task."""
        with contextlib.suppress(OSError), open(os.devnull, "rb") as nothing:  # noqa: PTH123
            socket.send_fds(self._requests, [b"."], [nothing.fileno()] * 3)

    def take_over(self) -> None:
        """From now on, send vLLM's inspections to the server. One that fails there is repeated in vLLM's own way.

        So every error that a user sees comes from the process that vLLM itself starts.
        """
        original = subprocess.run

        def run(*args: Any, **kwargs: Any) -> Any:
            if args == ([sys.executable, "-m", MODULE],) and self._succeeds(kwargs.get("input") or b""):
                return subprocess.CompletedProcess(args[0], 0, b"", b"")
            return original(*args, **kwargs)

        subprocess.run = run

    def _succeeds(self, task: bytes) -> bool:
        """Whether a fork of the server did the task and exited with 0. vLLM then finds the answer in a file."""
        # The fork is killed if `control` closes, as it does when this process is killed.
        control, their_control = socket.socketpair()
        channel, their_channel = socket.socketpair()
        with control, channel, contextlib.suppress(OSError):  # The server may have exited.
            with their_control, their_channel, open(os.devnull, "wb") as log:  # noqa: PTH123
                socket.send_fds(self._requests, [b"."], [their_control.fileno(), their_channel.fileno(), log.fileno()])
            channel.sendall(pickle.dumps(dict(os.environ)) + task)
            channel.shutdown(socket.SHUT_WR)
            return control.recv(64) == b"0\n"
        return False


def serve(descriptor: int) -> None:
    """Be the inspection server for the requests on the socket `descriptor`. Exit instead if forking is not safe."""
    select.select([descriptor], [], [])
    # This is what `python -m` imports before it runs the module.
    importlib.import_module(MODULE.rpartition(".")[0])
    if fork_safety.why_unsafe():
        return
    os.dup2(fork_server.serve(descriptor), sys.stdin.fileno())
    # Only a fork gets here. It takes the variables that a process started by vLLM would have inherited.
    variables = pickle.load(sys.stdin.buffer)
    os.environ.clear()
    os.environ.update(variables)
    runpy.run_module(MODULE, run_name="__main__", alter_sys=True)
