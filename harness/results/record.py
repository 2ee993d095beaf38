"""The models of `results.json`. Their docstrings are published in the JSON Schema.

A *case* is one test: one combination of the values (*labels*) on a matrix's axes. It has a *verdict* if it was really
tested. Its *workload* is a set of requests and the check of their output, in named *steps*. The *reference* is the
trusted model that the output is compared with. A *fallback* means that vLLM ran something other than what was asked.
A *runner* is one CI machine, and a *night* is a group of runs that are reported together.

Stored results must open in every later release. So give each new field a default, and never remove a field.
"""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Literal

from pydantic import AwareDatetime, Field, JsonValue

from harness.matrix.vocabulary import MODE_AXES, Stage, Status
from harness.results.model import Measurements
from harness.results.model import Record as Record
from harness.results.speed import Decode as Decode
from harness.results.speed import Speed as Speed

Outcome = Literal["passed", "failed", "xfailed", "error", "skipped"]
Values = dict[str, JsonValue]
FORK = "fork"
COMPILE_CACHE = "compile cache"
SHARED_ENGINE = "shared engine"
OTHER_WORKLOADS = "other workloads"
SHORTCUTS = (FORK, COMPILE_CACHE, SHARED_ENGINE, OTHER_WORKLOADS)
"""The ways to save time that a result's `shortcuts` can name, from the least likely to cause a failure to the most.

The engine's process was forked, its compile cache was warm, it served another case too, or it ran other workloads.
"""


def _no_modes() -> Values:
    return dict.fromkeys(MODE_AXES)


class Cause(Record):
    """The error that made a case fail. It is the first one raised, and not vLLM's wrapper around it."""

    type: str
    message: str
    phase: str
    """What the case was doing, such as `build` (building the engine) or `generate`."""
    traceback: str | None = None
    """The error's traceback, or the stacks of every process after a timeout."""
    bases: list[str] = []
    """The names of the classes that `type` derives from."""
    step: str | None = None
    """The step of the workload that was running."""


class Expected(Record):
    """The matrix's `expect` rule that applied to the case."""

    status: Status
    reason: str | None = None
    effective: Values = {}
    fallbacks: list[str] = []
    """Regular expressions for the fallbacks that do not report a changed value, such as logged ones."""
    error: dict[str, str] = {}
    basis: Literal["measured", "source"] | None = None
    """`source`: the expectation comes from reading the code alone."""


class Token(Record):
    """One generated token beside the reference. A number that was not finite, or not reported, is null."""

    text: str
    best: str | None = None
    """The reference's best token at this position."""
    gap: float | None = None
    """How far this token's logprob is below the best token's, both according to the reference."""
    logprob_error: float | None = None
    """How far vLLM's logprobs at this position are from the reference's."""
    wrong: bool = False


class WrongRequest(Record):
    """The first request whose output was judged wrong."""

    step: str
    prompt_tokens: int
    prompt_end: str
    tokens: list[Token]


class Judgement(Measurements):
    """How the output compared with the reference model's."""

    reference: str
    """What scored the output, such as `transformers float32`."""
    weaker: str | None = None
    """Why this case was judged less strictly than by default, if it was."""
    requests: int = 0
    tokens: int = 0
    measured: dict[str, float] = {}
    """The worst value of each quantity that has a tolerance, in nats."""
    tolerances: dict[str, float] = {}
    wrong_steps: list[str] = []
    wrong: WrongRequest | None = None


class MemoryUse(Record):
    """The memory in use on one accelerator before and after a case, in bytes. Null means unknown."""

    unit: str
    """The id of the card or chip."""
    total: int | None = None
    before: int | None = None
    after: int | None = None
    held_by_case: bool = False
    """Whether the vendor's tool says that a process of the case holds the memory that was not freed."""


class Attempt(Record):
    """An attempt at a case, other than the one that gave its result. It may have run before or after that one."""

    status: Status
    cause: Cause | None = None
    duration: float = 0
    log: str | None = None
    shortcuts: list[str] = []
    phases: dict[str, float] = {}


class LastVerdict(Record):
    """A case's last verdict. It orders the cases under a time budget, and the next verdict is compared with it."""

    started: AwareDatetime
    duration: float
    red: bool
    """Whether the case made its run fail."""
    status: Status | None = None
    """Null in results of the first release. Such a verdict only orders the cases, and is never compared."""
    outcome: Outcome | None = None
    fallbacks: list[str] = []
    unverified: list[str] = []
    flaky: bool = False
    speed: Speed | None = None
    """Set only if the `speed` workload ran."""


class Onset(Record):
    """The first night on which a case failed with one cause, since it last passed on its runner."""

    night: AwareDatetime
    status: Status
    cause: str | None = None
    """A digest of the cause, if one was recorded."""
    or_earlier: bool = False
    """No verdict is known from before that night, so the failure may be older."""
    last_ran: AwareDatetime | None = None
    """The night of the verdict before it, unless that was the night just before."""
    changes: list[str] | None = None
    """What changed since the verdict before it, such as `vllm 0.32.0 → 0.35.0`. Null if that is unknown."""


class CaseResult(Record):
    """One case. `matrix` and `id` together name it, in every run and version."""

    matrix: str
    id: str
    axes: dict[str, str]
    """Axis name to label. Always has `device`."""
    status: Status
    outcome: Outcome | None = None
    """Whether the status was expected. Null for a case that never finished."""
    reason: str | None = None
    """Why the case was skipped or not run, or why its outcome is not `passed`."""
    left_out: Literal["sample", "budget"] | None = None
    """Set on a `not_run` case that was left out on purpose."""
    last_verdict: LastVerdict | None = None
    """For a case without a verdict, the last one that it had in an earlier run."""
    onsets: list[Onset] = []
    """For a failure in merged results, when each of its causes began, oldest first."""
    stage: Stage = "generate"
    """Only `generate` builds an engine and judges its output."""
    contract: bool = False
    """A contract case runs a plugin's code without its hardware."""
    simulated: bool = False
    """Its device says that it is simulated."""
    stubs: list[str] = []
    """The modules and attributes that the matrix replaced."""
    requested: Values = Field(default_factory=_no_modes)
    """`backend`, `cudagraph_mode` and `compilation_mode` (`auto` if left to vLLM), and other settings asked for."""
    effective: Values = Field(default_factory=_no_modes)
    """The same keys as read from vLLM's workers, and a few more. Null means that it could not be read."""
    fallbacks: list[str] = []
    """Each thing that ran otherwise than requested, such as `cudagraph_mode: FULL -> NONE`."""
    unverified: list[str] = []
    """The requested keys that could not be read back or whose features did not run, and `output` if it is unproven."""
    cause: Cause | None = None
    expected: Expected | None = None
    judgement: Judgement | None = None
    workloads: list[str] = []
    """The names of the workloads that ran to their end."""
    speed: Speed | None = None
    """Null if no engine was built."""
    steps_not_run: dict[str, str] = {}
    """Workload steps that this engine could not run, or not in full, and why."""
    evidence: Values = {}
    """What vLLM did: how each kind of forward pass ran (`dispatch`), compilations, cache hits and speculative drafts.
    Null means unknown."""
    model: str | None = None
    revisions: dict[str, str] = {}
    """The hub revision of each model that the case used."""
    settings: Values = {}
    """A matrix of this one case, as it ran. `shrink` and `recheck` start from it."""
    arguments: Values = {}
    """The final keyword arguments of `vllm.LLM`, without the harness's worker extension."""
    env: dict[str, str] = {}
    """The environment variables that the device and the matrix set."""
    environment: str | None = None
    """The `id` of the environment that ran it."""
    memory: list[MemoryUse] = []
    gate: str | None = None
    """Why the memory gate (the check for free memory before and after a case) was not applied, if the device has it."""
    started: AwareDatetime | None = None
    duration: float = 0
    phases: dict[str, float] = {}
    """Seconds in each phase, in order."""
    shortcuts: list[str] = []
    """Which of `fork`, `compile cache`, `shared engine` and `other workloads` were used to save time."""
    shared_with: str | None = None
    """The case, as `matrix::id`, whose engine produced this result too."""
    attempts: list[Attempt] = []
    """The case's other attempts, oldest first. They may have run before or after the one that gave this result."""
    flaky: bool = False
    """It passed, but another attempt did not."""
    log: str | None = None
    """The log's path within the report folder."""
    reproducer: str | None = None
    """The path, beside the log, of a script that shows the failure with vLLM alone."""
    files: dict[str, str] = {}
    """The name of each file that a pytest hook attached, with its path within the report folder."""
    facts: Values = {}
    """The JSON data that hooks attached, by name."""
    log_tail: str | None = None
    rerun: str | None = None
    """A shell command that runs this case again."""
    definition: str | None = None
    """A digest of the case's settings, by which a resumed run detects that they were edited."""

    @property
    def name(self) -> str:
        return f"{self.matrix}::{self.id}"

    @property
    def device(self) -> str:
        return self.axes.get("device", "")


class DeviceInfo(Record):
    """One kind of device on a machine, as measured. A unit is one card or chip."""

    state: Literal["present", "absent", "broken"]
    reason: str | None = None
    units: list[str] = []
    """The product name of each visible unit."""
    capability: str | None = None
    total_bytes: int | None = None
    driver: str | None = None
    toolkit: str | None = None
    tuning_env: list[str] = []
    """The name prefixes of the environment variables that were recorded only because of this device."""


class Environment(Record):
    """One machine and interpreter, as measured."""

    id: str
    host: str
    runner: str | None = None
    """The name of the CI machine, from `--matrix-runner`."""
    system: str
    python: str
    """The version of the Python interpreter that runs vLLM."""
    packages: dict[str, str] = {}
    """The versions of vLLM, torch, Transformers and the plugins."""
    packages_digest: str | None = None
    """A digest of the versions of everything installed."""
    source_digests: dict[str, str] = {}
    """A digest of the files of vLLM and its plugins, for each `PYTHONPATH` in use. The key is that path's digest."""
    devices: dict[str, DeviceInfo] = {}
    variables: dict[str, str] = {}
    """The user's environment variables that steer vLLM, torch or a device."""


class MatrixInfo(Record):
    """A matrix file that the run collected."""

    path: str
    """The file, relative to the folder that pytest ran in if it lies below that."""
    description: str | None = None
    axes: dict[str, list[str]] = {}
    """Each axis with its labels, in the file's order."""
    deselected: list[str] = []
    """The ids of the cases that this run did not select, because of `--device`, `-k`, a node id or a shard."""
    coverage: str | None = None
    """For a sampled run, what the sample covers."""


class Part(Record):
    """One of the runs that were merged."""

    run: str
    runner: str | None = None
    started: AwareDatetime
    finished: AwareDatetime | None = None
    deselected: dict[str, list[str]] = {}
    """Each matrix that it collected, with the ids of the cases that it did not select."""


class EarlierVerdicts(Record):
    """The last verdicts of some cases that these results did not test. All are from one night and one machine."""

    night: AwareDatetime
    runner: str | None = None
    environment: Environment | None = None
    lost: bool = False
    """The cases have stopped running since, and not on purpose. That has been reported."""
    cases: list[CaseResult]


class Results(Record):
    """One run, or the merged runs of one night."""

    format: Literal[1]
    run: str
    """A random id. A resumed run keeps it."""
    harness: str
    """The version of vllm-matrix."""
    runner: str | None = None
    """The name of the CI machine, from `--matrix-runner`."""
    started: AwareDatetime
    finished: AwareDatetime | None = None
    """Null while the run goes on, and if it was killed."""
    problems: list[str] = []
    """What failed the run apart from its cases, such as a required device that is absent."""
    notes: list[str] = []
    """What the reader should know about the run, such as which earlier results it left out. These fail nothing."""
    environments: list[Environment] = []
    matrices: dict[str, MatrixInfo] = {}
    """Every matrix that was collected, by name."""
    parts: list[Part] | None = None
    """Null for one run. In merged results a case comes once for each part that selected it."""
    missing_runners: list[str] = []
    """In merged results, the runners that were expected and never reported."""
    earlier_verdicts: list[EarlierVerdicts] = []
    """They count in no total. They let later results be compared with these alone."""
    superseded: bool = False
    """In an archive: these runs were run again, and the other runs of their night have moved to a later night."""
    cases: list[CaseResult]

    @property
    def last_activity(self) -> datetime:
        """When the run finished or, if it did not, the last time at which it is known to have been running."""
        ends = (case.started + timedelta(seconds=case.duration) for case in self.cases if case.started)
        return self.finished or max(ends, default=self.started)
