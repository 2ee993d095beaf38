"""What the harness needs from a workload. docs/reference/api.md shows how to add one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from harness.child.protocol.engine import Configuration, Entrypoint, ReadBack, Task
from harness.child.protocol.helpers import PoolingQuestions
from harness.judging.findings import Findings
from harness.matrix.schema.settings import Settings
from harness.run.references.protocol import Reference


@dataclass(frozen=True)
class Trial:
    """What a judge may know besides the workload's own output."""

    settings: Settings
    configuration: Configuration
    """As the workers have it."""
    read_back: ReadBack
    """With the steps and counts of this workload alone."""
    reference: Reference
    pool: Callable[[PoolingQuestions], list[list[list[float]]]]
    """The reference's vectors. Raises `ReferenceFailed`."""


class Workload:
    """Requests, which run in the engine's interpreter, and their judge, which runs in pytest's."""

    name: ClassVar[str]
    requests: ClassVar[Path | str]
    """The file that has `run(engine, options)`. The harness's own name a module of `harness.child.workloads`."""
    output: ClassVar[Any] = object
    """The type of what `run` returns. Pydantic validates it as that before `judge` gets it."""
    engine: ClassVar[Mapping[str, Any]] = {}
    """The engine arguments that it needs. The case's own values win."""
    task: ClassVar[Task | None] = "text"
    """What the model must be able to do. None for any model."""
    model: ClassVar[str | None] = None
    """For a case that names this workload and no model, in place of the device's."""
    entrypoints: ClassVar[Sequence[Entrypoint]] = ("offline", "server")
    exercises: ClassVar[Sequence[str]] = ()
    """The engine arguments, such as `enable_lora`, whose features it uses and judges."""

    def is_called_for(self, settings: Settings) -> bool:
        """Whether a case that names no workload runs this one."""
        return False

    def options(self, settings: Settings) -> object:
        """JSON data for `run`."""
        return None

    def judge(self, output: Any, trial: Trial) -> Findings:
        raise NotImplementedError
