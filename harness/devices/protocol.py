"""`Device`, the interface that every kind of hardware implements, and the values that its methods exchange.

A *case* is one test, and its *matrix* is the YAML file that describes it. A *visibility variable* is an environment
variable that chooses cards, such as `CUDA_VISIBLE_DEVICES`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

ACCELERATOR_MODEL = "Qwen/Qwen3-0.6B"
"""The model that a case runs if neither its matrix nor its device names one."""
SPAWN = {"VLLM_WORKER_MULTIPROC_METHOD": "spawn"}
"""Makes vLLM spawn its workers, for a runtime that fails after a fork. vLLM does so itself only for CUDA and XPU."""


@dataclass(frozen=True)
class Host:
    """The Python interpreter that runs engines, and the user's environment variables."""

    python: str
    env: Mapping[str, str]


@dataclass(frozen=True)
class Unit:
    """One card, die or MIG slice that a case can have to itself."""

    id: str
    """The unit's entry in the vendor's visibility variable, such as `0` in `CUDA_VISIBLE_DEVICES=0`."""
    key: str
    """A name that is the same in every process and container on the machine. It names the unit's lock file."""
    name: str
    capability: str | None = None
    """The compute capability, such as `9.0`."""
    total_bytes: int | None = None
    simulated: bool = False
    """Whether software imitates this unit. If so, every result on it is marked as simulated."""


@dataclass(frozen=True)
class Inventory:
    """What `Device.probe` found. Cases skip on an `absent` device. On a `broken` one they are `blocked` (untested)."""

    state: Literal["present", "absent", "broken"]
    reason: str | None = None
    units: tuple[Unit, ...] = ()
    """The units that the user's visibility variable allows, in the order in which it lists them."""
    driver: str | None = None
    toolkit: str | None = None
    """The version of the vendor's toolkit, such as CUDA. `driver` is a version too."""


@dataclass(frozen=True)
class Holder:
    """A process that holds memory on a unit."""

    pid: int
    name: str | None = None
    used_bytes: int | None = None


@dataclass(frozen=True)
class Memory:
    """One reading of a unit's memory. It counts the use of all processes."""

    total_bytes: int
    used_bytes: int
    holders: tuple[Holder, ...] | None = None
    """None if the vendor's tool does not list processes."""


@dataclass(frozen=True)
class Prerequisites:
    """The further defaults that a feature needs on a device. The fields are as in `Defaults`."""

    engine: Mapping[str, Any] = field(default_factory=dict)
    env: Mapping[str, str | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Defaults:
    """The settings that a case gets on this device, unless its matrix sets them."""

    model: str = ACCELERATOR_MODEL
    engine: Mapping[str, Any] = field(default_factory=dict)
    """Keyword arguments of `vllm.LLM`."""
    env: Mapping[str, str | None] = field(default_factory=dict)
    """A value of None removes the variable from the engine's environment."""
    eager: bool = False
    """Pass `enforce_eager` unless the case asks for a graph or compile mode other than NONE."""
    max_model_len: int | None = None
    """The longest context with which the device runs `model`, if that is less than the model's own."""
    prerequisites: Mapping[str, Prerequisites] = field(default_factory=dict)
    """By engine argument, what a case also gets if it, or a workload that it names, switches that argument on."""


class Device(Protocol):
    """A kind of device. No method may import torch into this process, or wait without a deadline.

    A device may also have the attributes `errors` and `tuning_env`, which `Accelerator` describes.
    """

    @property
    def name(self) -> str:
        """The name that matrices and `--device` use."""

    @property
    def platform(self) -> str:
        """The platform that vLLM must start on: its `device_type`, `rocm`, or the name of its class."""

    @property
    def exclusive(self) -> bool:
        """Whether a case locks its units, waits for their memory to be free, and is checked for leaks."""

    @property
    def defaults(self) -> Defaults: ...

    def probe(self, host: Host) -> Inventory:
        """Find out whether the hardware is here and usable, and list its units."""

    def memory(self, host: Host, units: Sequence[Unit]) -> list[Memory | None]:
        """Read each unit's memory now. None means that it is unknown, and must not be taken to mean free."""

    def visibility(self, host: Host, units: Sequence[Unit]) -> Mapping[str, str | None]:
        """The environment variables that give an engine exactly these units. None removes a variable."""
