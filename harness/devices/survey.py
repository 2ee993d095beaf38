"""Lists a machine's units through a vendor's tool or library.

Each call runs in a child process with a deadline, because a faulty driver can hang or crash whatever calls it.

A *unit* is one card or chip that a test can have to itself. A *visibility variable* is an environment variable that
chooses units, such as `CUDA_VISIBLE_DEVICES`.
"""

from __future__ import annotations

import math
import os
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from harness.child import clipping, supervised
from harness.devices.protocol import Holder, Host, Memory, Unit

TIMEOUT_VARIABLE = "VLLM_MATRIX_PROBE_TIMEOUT"
TOOL_SECONDS = 30.0
TORCH_SECONDS = 120.0  # The deadline for a call that has to import torch.
PROBE_SCRIPT = Path(supervised.__file__).with_name("probe.py")

Count = Annotated[int, Field(ge=0)]
T = TypeVar("T")


class Absent(Exception):
    """The tool or library finds no hardware, or is not installed."""


class Broken(Exception):
    """The tool or library failed, so there may be hardware that cannot be used."""


class Unreadable(Broken):
    """The tool's output is in a format that we cannot parse."""


class Row(BaseModel):
    """One unit, as a vendor reports it. The `query` command of a device declared in YAML prints a list of these."""

    model_config = ConfigDict(coerce_numbers_to_str=True, frozen=True)

    id: Annotated[str, Field(pattern=r"^[^,\s\x00]+$")]
    """The value of the visibility variable that selects this unit for an engine."""
    name: str | None = None
    total_bytes: Count | None = None
    used_bytes: Count | None = None
    capability: str | None = None
    holders: tuple[Holder, ...] | None = None
    """The processes that hold memory on the unit, or None if the tool does not list processes."""
    uuid: str | None = None
    """Any name that stays the same when ids are renumbered, as they are in a container."""
    aliases: tuple[str, ...] = ()
    """Other names by which a user's visibility variable may select this unit."""
    error: str | None = None
    """Why this unit cannot be used."""
    simulated: bool = False
    """Whether software imitates this unit."""

    def key(self, device: str) -> str:
        """The name by which all processes on the machine know this unit."""
        return f"{device}:{self.uuid or self.id}"

    def unit(self, device: str) -> Unit:
        name = self.name or device
        return Unit(self.id, self.key(device), name, self.capability, self.total_bytes or None, self.simulated)

    def memory(self) -> Memory | None:
        # Chips that share the host's memory report a total of 0.
        if not self.total_bytes or self.used_bytes is None:
            return None
        return Memory(self.total_bytes, self.used_bytes, self.holders)


class Survey(BaseModel):
    """What a vendor's tool or library found."""

    rows: list[Row] = []
    driver: str | None = None
    toolkit: str | None = None


class _Reply(Survey):
    """What `harness/child/probe.py` prints. `absent` and `broken` are messages for the exceptions of those names."""

    absent: str | None = None
    broken: str | None = None


def run(argv: Sequence[str], host: Host, seconds: float = TOOL_SECONDS, what: str | None = None) -> str:
    """Run a command and return its standard output. `what` names it in error messages.

    Raises `Absent` if there is no such command, and `Broken` if it fails or takes more than `seconds`.
    """
    what = what or " ".join(argv)
    if not shutil.which(argv[0], os.F_OK, host.env.get("PATH", os.defpath)):
        raise Absent(f"{argv[0]} was not found")
    seconds = _deadline(host, seconds)
    try:
        done = supervised.run(argv, host.env, seconds)
    except subprocess.TimeoutExpired:
        raise Broken(f"{what} did not answer in {seconds:g} s") from None
    if done.returncode:
        ending = f"exited with {done.returncode}" if done.returncode > 0 else f"died of signal {-done.returncode}"
        output = clipping.tail(" ".join((done.stderr.strip() or done.stdout).split()), 400)
        raise Broken(f"{what} {ending}: {output}" if output else f"{what} {ending}")
    return done.stdout


def run_tool(argv: Sequence[str], host: Host) -> str:
    """Like `run`, but in the C locale, so that a vendor's tool prints the same words and numbers everywhere."""
    return run(argv, Host(host.python, {**host.env, "LC_ALL": "C"}))


def run_probe(host: Host, library: str, arguments: Iterable[str] = (), seconds: float = TOOL_SECONDS) -> Survey:
    """List the units through a Python `library` that `harness/child/probe.py` supports, in `host.python`."""
    what = f"the {library} probe"
    reply = parse(_Reply, run([host.python, str(PROBE_SCRIPT), library, *arguments], host, seconds, what), what)
    if reply.absent:
        raise Absent(reply.absent)
    if reply.broken:
        raise Broken(reply.broken)
    return reply


def parse(shape: type[T], text: str, what: str) -> T:
    """Parse JSON text as the type `shape`. Raises `Unreadable`, which names `what` as the source of the text."""
    try:
        return TypeAdapter(shape).validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"[{part}]" for part in first["loc"])
        raise unreadable(what, text, f"{place} {first['msg']}".strip()) from None


def unreadable(what: str, text: str, why: str) -> Unreadable:
    return Unreadable(f"cannot read the answer of {what} ({why}): {clipping.head(' '.join(text.split()), 200)!r}")


def without_variables(host: Host, variables: Sequence[str]) -> Host:
    return Host(host.python, {name: value for name, value in host.env.items() if name not in variables})


def _deadline(host: Host, default: float) -> float:
    typed = host.env.get(TIMEOUT_VARIABLE)
    try:
        seconds = float(typed or default)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= 1e7:
        raise Broken(f"{TIMEOUT_VARIABLE} must be a positive number of seconds, not {typed!r}")
    return seconds
