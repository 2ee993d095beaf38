"""Everything that a child process reported about one engine or one contract call, and how that process ended.

A case is one test: one combination of a matrix's values. A contract case calls a plugin's code and builds no engine. A
workload is a set of requests and the check of their output.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from harness.child.protocol.contract import ContractReport
from harness.child.protocol.engine import (
    Configuration,
    EngineArguments,
    EngineJob,
    Platform,
    ResolvedConfig,
    WorkloadOutput,
    WorkloadSpec,
)
from harness.child.protocol.readback import ReadBack
from harness.child.protocol.transcript import Action
from harness.judging.failure import Failure, FailureKind


@dataclass(frozen=True)
class CaseWork:
    """The workloads that one case, with this name, runs on its engine."""

    name: str
    work: list[WorkloadSpec]


@dataclass(frozen=True)
class Schedule:
    """An engine to build, and the cases whose workloads run on it, in order."""

    job: EngineJob
    cases: tuple[CaseWork, ...]
    case_index: int = 0
    """The index in `cases` of the case that the observation is for."""


@dataclass(frozen=True)
class Provenance:
    """How an observation was obtained: which shortcuts, such as a forked process or a shared engine, were taken."""

    shortcuts: tuple[str, ...] = ()
    shared_with: str | None = None
    """The name of the case that built the engine, if another case built it."""
    key: str | None = None
    """The key under which later cases can find this engine's results, if they may share them."""
    schedule: Schedule | None = None
    finished: tuple[Observation, ...] = ()
    """If the schedule has several cases, this has the observation at the end of each case's work."""
    compile_cache: Path | None = None
    """The folder of the compile cache that the engine used, if that cache outlives the case."""


@dataclass(frozen=True)
class Observation:
    """What the child's messages said. A field keeps its default if the child ended before it sent that message."""

    failure: Failure | None = None
    """Why the child did not end normally. If the last of `read_backs` is `final`, it failed as it shut down."""
    platform: Platform | None = None
    engine_arguments: EngineArguments | None = None
    resolved: ResolvedConfig | None = None
    """The configuration before the build, with vLLM's defaults filled in."""
    read_backs: tuple[ReadBack, ...] = ()
    """What the workers reported of themselves: first after the build, and then after each workload."""
    actions: tuple[Action, ...] = ()
    """The calls that the workloads made to the engine, from which a reproducing script is written."""
    outputs: tuple[WorkloadOutput, ...] = ()
    running_workload: str | None = None
    """The name of the workload that was running when the child ended."""
    contract_report: ContractReport | None = None
    """For a contract case, the values that were read after the call under test."""
    logged_fallbacks: tuple[str, ...] = ()
    """The first line that matched each `fallback_logs` pattern. Such a line says that vLLM did not do as requested."""
    build_log: str = ""
    """The log from when the engine began to be built. It belongs to the engine, which several cases may share."""
    build_fallbacks: tuple[str, ...] = ()
    """The lines of `build_log` that matched `fallback_logs`."""
    startup: dict[str, float] = field(default_factory=dict)
    """The duration in seconds of each phase until the engine was built."""
    hardware: tuple[str, ...] = ()
    """The product names of the cards that the engine ran on."""
    pids: frozenset[int] = frozenset()
    """The ids of the engine's processes, by which the check for leaked memory recognises them."""
    provenance: Provenance = Provenance()

    @property
    def read_back(self) -> ReadBack | None:
        """The latest read-back."""
        return self.read_backs[-1] if self.read_backs else None

    @property
    def configuration(self) -> Configuration | None:
        """The configuration that the workers have, or else the one that vLLM resolved."""
        in_workers = (worker.configuration for worker in (self.read_back.workers if self.read_back else ()))
        return next(filter(None, in_workers), self.resolved.configuration if self.resolved else None)

    def cut_off(self) -> bool:
        """Whether the child was stopped because the whole run reached its time limit."""
        return self.failure is not None and self.failure.kind is FailureKind.UNFINISHED

    def leaves_nothing_to_judge(self) -> bool:
        """Whether the run's time is up, or the engine is the wrong one because a plugin or its platform is missing."""
        is_unavailable = self.failure is not None and self.failure.kind is FailureKind.UNAVAILABLE
        return self.cut_off() or (is_unavailable and not self.running_workload)
