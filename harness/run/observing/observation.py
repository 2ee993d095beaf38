"""All that a child reported of one engine or one call, and how it ended."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from harness.child.protocol.contract import Seen
from harness.child.protocol.engine import (
    Configuration,
    EngineArguments,
    EngineJob,
    Platform,
    ReadBack,
    ResolvedConfig,
    WorkloadOutput,
    WorkloadSpec,
)
from harness.child.protocol.transcript import Action
from harness.judging.failure import Failure, FailureKind


@dataclass(frozen=True)
class CellWork:
    """The work that one cell wants of its engine."""

    name: str
    work: list[WorkloadSpec]


@dataclass(frozen=True)
class Schedule:
    """Which engine to build, and whose work to run on it in which order."""

    job: EngineJob
    cells: tuple[CellWork, ...]
    own: int = 0
    """The index in `cells` of the cell that the observation is for."""


@dataclass(frozen=True)
class Provenance:
    """The shortcuts that an observation rests on."""

    shortcuts: tuple[str, ...] = ()
    shared_with: str | None = None
    key: str | None = None
    """The key of its engine, if later cases may share it."""
    schedule: Schedule | None = None
    finished: tuple[Observation, ...] = ()
    """If the schedule has several cells: what had been observed of each as its work ended."""
    compile_cache: Path | None = None
    """The lasting cache that its engine used."""


@dataclass(frozen=True)
class Observation:
    failure: Failure | None = None
    """Beside a final read-back, this came while the engine shut down."""
    platform: Platform | None = None
    engine_arguments: EngineArguments | None = None
    resolved: ResolvedConfig | None = None
    read_backs: tuple[ReadBack, ...] = ()
    """The first is from after the build, and each of the others from after a workload."""
    actions: tuple[Action, ...] = ()
    outputs: tuple[WorkloadOutput, ...] = ()
    running: str | None = None
    """The workload that had begun and did not end."""
    seen: Seen | None = None
    """Of a contract's call."""
    logged_fallbacks: tuple[str, ...] = ()
    """The first line that each of the case's `fallback_logs` matched."""
    build_log: str = ""
    build_fallbacks: tuple[str, ...] = ()
    """The log and its matches from the build on, which belong to the engine and not to one case's request."""
    startup: dict[str, float] = field(default_factory=dict)
    """The seconds of each phase up to the built engine."""
    hardware: tuple[str, ...] = ()
    """The product names of its units."""
    pids: frozenset[int] = frozenset()
    provenance: Provenance = Provenance()

    @property
    def read_back(self) -> ReadBack | None:
        """The latest."""
        return self.read_backs[-1] if self.read_backs else None

    @property
    def configuration(self) -> Configuration | None:
        """The configuration that the workers have, or else the one that vLLM resolved."""
        in_workers = (worker.configuration for worker in (self.read_back.workers if self.read_back else ()))
        return next(filter(None, in_workers), self.resolved.configuration if self.resolved else None)

    def cut_off(self) -> bool:
        """Whether the run's time budget ended it."""
        return self.failure is not None and self.failure.kind is FailureKind.UNFINISHED
