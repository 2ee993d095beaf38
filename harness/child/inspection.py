"""Saves most of the time that vLLM takes to inspect a model class that it has not seen before.

For each such class, vLLM starts a new Python process, which imports vLLM, imports the class, and records what the
class supports. Importing vLLM is most of that work. So one process, the inspection server, does that import once, and
each inspection is a fork of it.

The inspection server is not a fork of the process that builds the engine, which has imported far more. Those
imports could hide a circular import, which makes vLLM's own inspection fail.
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
    """A connection to an inspection server. Every later fork of this process can use it."""

    def __init__(self) -> None:
        """Start the server. It imports nothing of vLLM until the first inspection, or `import_now`."""
        self._requests, theirs = socket.socketpair()
        with theirs:
            argv = [sys.executable, str(Path(__file__).with_name("boot.py")), "inspection", str(theirs.fileno())]
            # vLLM too discards the output of an inspection that succeeds.
            quiet = subprocess.DEVNULL
            self._process = subprocess.Popen(argv, stdin=quiet, stdout=quiet, stderr=quiet, pass_fds=[theirs.fileno()])

    def import_now(self) -> None:
        """Send an empty request, which makes the server import vLLM now. The fork for it ends at once."""
        with contextlib.suppress(OSError), open(os.devnull, "rb") as nothing:  # noqa: PTH123
            socket.send_fds(self._requests, [b"."], [nothing.fileno()] * 3)

    def redirect_inspections(self) -> None:
        """From now on, send vLLM's inspections to the server.

        If one fails there, it runs again in a new process. So a user sees only errors that vLLM itself would give.
        """
        original = subprocess.run

        def run(*args: Any, **kwargs: Any) -> Any:
            # A fork would ignore any other option, such as `env` or `cwd`.
            is_known_call = args == ([sys.executable, "-m", MODULE],) and kwargs.keys() == {"input", "capture_output"}
            if is_known_call and self._run_in_fork(kwargs["input"]):
                return subprocess.CompletedProcess(args[0], 0, b"", b"")
            return original(*args, **kwargs)

        subprocess.run = run

    def _run_in_fork(self, task: bytes) -> bool:
        """Give the task to a fork of the server, and return whether it exited with 0. Its answer goes to a file."""
        # If the fork hangs, the case's deadline kills this process. That closes `control`, which kills the fork.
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
    """Serve the inspection requests on the socket `descriptor`. Exit instead if forking is not safe."""
    select.select([descriptor], [], [])
    # `python -m` does these two things before it runs the module.
    sys.path.insert(0, str(Path.cwd()))
    importlib.import_module(MODULE.rpartition(".")[0])
    if fork_safety.why_unsafe():
        return
    os.dup2(fork_server.serve(descriptor), sys.stdin.fileno())
    # Only a fork gets here. It takes the variables that a process started by vLLM would have inherited.
    variables = pickle.load(sys.stdin.buffer)
    os.environ.clear()
    os.environ.update(variables)
    runpy.run_module(MODULE, run_name="__main__", alter_sys=True)
