"""Starts jobs in the engine's interpreter, each under a supervisor that ends all of its processes.

A job is the task of one child process. The engine's interpreter is the Python that has vLLM (`--matrix-python`). The
supervisor is a separate process that reports how the job exited.
"""

from __future__ import annotations

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from harness import child as child_package
from harness.child import clipping, supervised
from harness.child.protocol.common import Job, Raised, Start
from harness.child.protocol.wire import Message
from harness.errors import UserError
from harness.run.process.child import Child, Expired
from harness.run.process.clock import Clock
from harness.run.process.log import Log
from harness.run.process.scratch import Scratch

HOST_ONLY = {"CUDA_VISIBLE_DEVICES": "", "TORCH_DEVICE_BACKEND_AUTOLOAD": "0", "HF_HUB_OFFLINE": "1"}
"""With these environment variables, a job that uses Transformers stays off every accelerator and off the network."""

M = TypeVar("M", bound=Message)


class JobFailed(Exception):
    """A job raised, exited or timed out before it sent its answer. `kind` names the error's type."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def engine_python(typed: str | None) -> str:
    """Return the absolute path for `--matrix-python`, or this interpreter's if the option was not given.

    Symbolic links are not resolved, because a virtual environment's Python is a link to a Python outside it.
    """
    found = shutil.which(os.path.expanduser(typed or sys.executable))  # noqa: PTH111 (Path would drop a leading "./")
    if found is None:
        raise UserError(f"--matrix-python={typed} is not a program")
    return str(Path(found).absolute())


class Launcher:
    """Starts jobs with the interpreter `python`. It owns a scratch folder, which `close` removes."""

    def __init__(self, python: str) -> None:
        self.python = python
        self._scratch = Scratch()
        self.scratch = self._scratch.path
        # The child imports `harness.child` under this name, so its interpreter needs no installed copy of the harness.
        link = self.scratch / "vllm_matrix_child"
        link.symlink_to(Path(child_package.__file__).parent)
        self._boot = str(link / "boot.py")

    def start(self, job: Job, env: Mapping[str, str], log: Log, leases: Sequence[int] = (), role: str = "job") -> Child:
        """Start a job in a new interpreter, with exactly the environment variables `env`.

        `leases` are the descriptors of the locks on cards, which must stay held until the job is gone. `role` is
        `server` for a process that only imports vLLM, and from which later jobs are forked.
        """
        channel, child_end = socket.socketpair()
        output, writer = os.pipe()
        argv = [self.python, self._boot, role, str(child_end.fileno())]
        env = self._scratch.as_tmpdir(env)
        with child_end, os.fdopen(writer, "wb") as stream:
            process, control = supervised.start(
                argv, env, stream, stream, (child_end.fileno(), self._scratch.in_use, *leases)
            )
        return self.hand_over(job, control, channel, output, log, process)

    def hand_over(
        self,
        job: Job,
        control: socket.socket,
        channel: socket.socket,
        output: int,
        log: Log,
        process: subprocess.Popen[bytes] | None = None,
    ) -> Child:
        """Send the job to a process that has just been started or forked, and return it as a `Child`."""
        child = Child(control, channel, output, Path(tempfile.mkdtemp(dir=self.scratch)), log, process)
        child.send(Start(job, str(child.folder)))
        return child

    def ask(self, job: Job, answer: type[M], env: Mapping[str, str], clock: Clock) -> M:
        """Run a job, and return its first message of the type `answer`. Raises `JobFailed` if none comes in time."""
        with self.start(job, env, Log()) as child:
            return answer_of(child, answer, clock)

    def close(self) -> None:
        self._scratch.close()


def answer_of(child: Child, answer: type[M], clock: Clock) -> M:
    """Wait for a child's next message of this type, or raise `JobFailed`."""
    try:
        while message := child.next(clock):
            if isinstance(message, answer):
                return message
            if isinstance(message, Raised):
                raise JobFailed(message.chain[0].type, message.chain[0].message)
    except Expired:
        raise JobFailed("TimeoutError", f"no answer within {clock.allowed:g} s") from None
    child.close()
    last = child.log.text().strip().rpartition("\n")[2]
    raise JobFailed("Exit", f"the process ended with return code {child.returncode}: {clipping.tail(last, 500)}")
