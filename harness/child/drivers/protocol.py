"""What a workload can ask of an engine, however that is reached."""

from __future__ import annotations

import abc
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .. import incidents
from ..protocol import wire
from ..protocol.engine import Counts, EngineJob, Worker
from ..protocol.requests import Output, Pooling, Request


class Driver(abc.ABC):
    """A method that sends a request raises `RequestRefused` if the engine turns it away."""

    can_be_asked = True
    """Whether it would admit a request, without running that."""

    @abc.abstractmethod
    def __init__(self, arguments: wire.Arguments, job: EngineJob) -> None:
        """Build the engine."""

    @staticmethod
    @abc.abstractmethod
    def suits(job: EngineJob) -> bool: ...

    @property
    @abc.abstractmethod
    def llm(self) -> Any:
        """What a user would hold: an `LLM`, an `AsyncLLM` or an OpenAI client."""

    @abc.abstractmethod
    def call_workers(self, method: str, *args: str) -> None:
        """A method of `readback.extension`."""

    def watch(self) -> None:
        """Have the workers record their steps from now on."""
        self.call_workers("matrix_watch")

    @abc.abstractmethod
    def read_back(self) -> list[Worker]: ...

    @abc.abstractmethod
    def counts(self) -> Counts: ...

    def refusal(self, request: Request) -> str | None:
        """Why the engine would turn a request away, found without running it. Only where `can_be_asked`."""
        raise NotImplementedError

    @abc.abstractmethod
    def generate(self, requests: Sequence[Request], logprobs: int | None) -> tuple[list[Request], list[Output]]:
        """Returns the requests as they were sent, and their outputs."""

    @abc.abstractmethod
    def pool(self, pooling: Pooling) -> list[list[float]]: ...

    @abc.abstractmethod
    def sleep(self) -> None: ...

    @abc.abstractmethod
    def wake(self) -> None: ...

    @abc.abstractmethod
    def forget_prefixes(self) -> None: ...

    def in_process(self) -> bool:
        return False

    @abc.abstractmethod
    def close(self) -> None: ...


def read_back_through_files(call_workers: Callable[[str, str], object]) -> list[Worker]:
    """Under data parallelism vLLM returns only the first engine's answers, so each worker writes its own."""
    folder = os.environ[incidents.FOLDER]
    call_workers("matrix_read_back", folder)
    return [wire.decode(path.read_text()) for path in sorted(Path(folder).glob("worker-*.json"))]
