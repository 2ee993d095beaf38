"""The base class of every workload, built in or not. docs/reference/api.md shows how to write one.

A workload is a set of requests and the judge, which is the code that checks their output. A case is one test of a
matrix. The workers are vLLM's worker processes.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from harness.child.protocol.engine import Configuration, Entrypoint, ModelInfo, Task
    from harness.child.protocol.readback import Step
    from harness.judging.findings import Findings
    from harness.judging.reference import Reference
    from harness.matrix.schema.settings import Settings


@dataclass(frozen=True)
class Trial:
    """What a judge may know besides the output of its workload."""

    settings: Settings
    configuration: Configuration
    """The configuration that the workers ran with."""
    model: ModelInfo
    reference: Reference
    """The trusted model with which the output is compared, by default Transformers in float32."""
    loaded_dtypes: Sequence[str] = ()
    """The data type of the loaded weights, from each worker in which it could be read."""
    held_bytes: int | None = None
    """The size of the weights and the KV caches of all workers. None if it could not be read in some worker."""
    steps: Sequence[Step] = ()
    """Every forward pass of the workers during this workload. It is empty if the harness could not record them."""


class Workload:
    """A set of requests and the judge of their output.

    The requests are sent in the process that has vLLM. This class runs in pytest's process, and must not import vLLM.
    """

    name: ClassVar[str]
    requests: ClassVar[Path | str]
    """The path of the file that has `run(engine, options)`."""
    output: ClassVar[Any] = object
    """The type of what `run` returns. Pydantic validates the output as this type before `judge` gets it."""
    engine: ClassVar[Mapping[str, Any]] = {}
    """The engine arguments that the workload needs. A value that the case sets takes precedence."""
    task: ClassVar[Task | None] = "text"
    """What the model must be able to do. None means that any model will do."""
    model: ClassVar[str | None] = None
    """The model of a case that names this workload and no model."""
    entrypoints: ClassVar[Sequence[Entrypoint]] = ("offline", "server")
    """Whether the workload can run through `vllm.LLM` (`offline`), through `vllm serve` (`server`), or both."""
    exercises: ClassVar[Sequence[str]] = ()
    """The engine arguments whose features this workload uses and judges."""
    runs_last: ClassVar[bool] = False
    """If true, it runs after the others whenever `is_called_for` is true, even in a case that names other workloads."""
    is_timed: ClassVar[bool] = False
    """Whether `run` uses `engine.exclusive_host`, which keeps other cases off the host while it measures time."""

    def is_called_for(self, settings: Settings) -> bool:
        """Whether a case that names no workload runs this one."""
        return False

    def is_switched_on(self, settings: Settings) -> bool:
        """Whether the case switches on one of the arguments in `exercises`."""
        for name in self.exercises:
            value: object = settings.engine
            for key in name.split("."):  # A dot names one key of a mapping, as in `additional_config.fuse_moe`.
                value = value.get(key) if isinstance(value, dict) else None
            if value and value != "auto":
                return True
        return False

    def skip_reason(self, settings: Settings) -> str | None:
        """Why this workload cannot be judged with these settings. A case that names the workload is then skipped."""
        return None

    def options(self, settings: Settings) -> object:
        """The JSON data that `run` gets."""
        return None

    def repeats_for(self, settings: Settings) -> float | None:
        """For how many seconds `run` is called again and again on one engine. Each call is judged by itself."""
        return None

    def next_options(self, output: Any, settings: Settings) -> object:
        """With `repeats_for`, what `run` gets after the call that returned `output`."""
        return self.options(settings)

    def judge(self, output: Any, trial: Trial) -> Findings:
        """Check what `run` returned. An empty `Findings()` means that nothing is wrong."""
        raise NotImplementedError
