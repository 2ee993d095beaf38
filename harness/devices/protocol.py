"""What the harness needs from a kind of device."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

ACCELERATOR_MODEL = "Qwen/Qwen3-0.6B"
SPAWN = {"VLLM_WORKER_MULTIPROC_METHOD": "spawn"}
"""For a runtime that cannot start again in a forked process. vLLM sees that by itself only for CUDA and XPU."""


@dataclass(frozen=True)
class Host:
    """Where engines run: their interpreter and the user's environment."""

    python: str
    env: Mapping[str, str]


@dataclass(frozen=True)
class Unit:
    """One device that an engine can be given: a card, a die or a MIG slice."""

    id: str
    """How the vendor's visibility variable names it."""
    key: str
    """Names this unit alike in every process on the machine, whatever is visible there. Leases lock on it."""
    name: str
    capability: str | None = None
    total_bytes: int | None = None
    simulated: bool = False
    """Every result on it is then marked so."""


@dataclass(frozen=True)
class Inventory:
    """What a probe found. `absent` skips a case, `broken` blocks it, and both give a reason."""

    state: Literal["present", "absent", "broken"]
    reason: str | None = None
    units: tuple[Unit, ...] = ()
    """The units that the user's visibility variable leaves, in its order."""
    driver: str | None = None
    toolkit: str | None = None


@dataclass(frozen=True)
class Holder:
    """A process that holds memory on a unit."""

    pid: int
    name: str | None = None
    used_bytes: int | None = None


@dataclass(frozen=True)
class Memory:
    """One unit's memory, over all processes."""

    total_bytes: int
    used_bytes: int
    holders: tuple[Holder, ...] | None = None
    """None where the vendor does not tell."""


@dataclass(frozen=True)
class Defaults:
    """What a case gets on this device unless it says otherwise."""

    model: str = ACCELERATOR_MODEL
    engine: Mapping[str, Any] = field(default_factory=dict)
    env: Mapping[str, str | None] = field(default_factory=dict)
    """None removes a variable."""
    eager: bool = False
    """Pass `enforce_eager` unless the case asks for a graph or compile mode other than NONE."""


class Device(Protocol):
    """A kind of device. No method may import torch into this process, or wait without a deadline.

    It may also have `errors` and `tuning_env`, as `Accelerator` does.
    """

    @property
    def name(self) -> str:
        """As matrices and `--device` spell it."""

    @property
    def platform(self) -> str:
        """The platform that vLLM must start on: its `device_type`, `rocm`, or the name of its class."""

    @property
    def exclusive(self) -> bool:
        """Whether cases lease its units and pass the memory gate. False for the host's own CPU."""

    @property
    def defaults(self) -> Defaults: ...

    def probe(self, host: Host) -> Inventory:
        """Look for the hardware."""

    def memory(self, host: Host, units: Sequence[Unit]) -> list[Memory | None]:
        """Read each unit's memory now. None is unknown, never free."""

    def visibility(self, host: Host, units: Sequence[Unit]) -> Mapping[str, str | None]:
        """The variables that give an engine exactly these units. None removes one."""
