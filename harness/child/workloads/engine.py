"""The engine as a workload sees it. docs/reference/api.md describes it for those who write one."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from .. import adapter
from ..channel import Channel
from ..drivers.protocol import Driver
from ..protocol.actions import Action, Generate, UsersCode
from ..protocol.engine import (
    Calibrated,
    CalibrationWanted,
    Configuration,
    Counts,
    GoOn,
    MemoryInUse,
    MemoryWanted,
    QuietWanted,
    StepBegun,
)
from ..protocol.requests import Output, Request
from .prompts import Prompts, prose
from .request_limit import RequestLimit

TOP_LOGPROBS = 5


@dataclass(frozen=True)
class Call:
    """Requests that were sent together."""

    step: str
    requests: list[Request]
    outputs: list[Output]
    counts: Counts
    """vLLM's totals once it had ended."""
    seconds: float = field(default=0, compare=False)


@dataclass(frozen=True)
class Generated:
    calls: list[Call]
    logprobs: int | None
    """How many were asked for at each position."""
    vocabulary: int
    not_run: dict[str, str] = field(default_factory=dict)
    limit: RequestLimit | None = None


class Engine:
    def __init__(self, driver: Driver, configuration: Configuration, model_config: Any, channel: Channel) -> None:
        self.driver = driver
        self.configuration = configuration
        """As the workers have it, which may differ from what was first resolved."""
        self.model_config = model_config
        self._channel = channel
        self._step = ""

    @property
    def llm(self) -> Any:
        return self.llm_for(None)

    def llm_for(self, check: str | None) -> Any:
        self._channel.send(UsersCode(self._step, check))
        return self.driver.llm

    def tokenizer(self) -> Any:
        return _tokenizer(self.model_config.tokenizer, self.model_config.trust_remote_code)

    def step(self, name: str, detail: str = "") -> None:
        """Begin a step. A crash or a hang from here on is reported under its name."""
        print(f"vllm-matrix: {name}: {detail}" if detail else f"vllm-matrix: {name}")
        self._channel.send(StepBegun(name))
        self._step = name

    def perform(self, action: Action, detail: str = "") -> Any:
        self._announce(action, detail)
        return action.on(self.driver)

    def prose(self) -> list[int]:
        tokens: list[int] = self.tokenizer().encode(prose(), add_special_tokens=False)
        return tokens

    def prompts(self, seed: int) -> Prompts:
        return Prompts(self.prose(), self.configuration, seed)

    def generate(self, calls: Iterable[tuple[str, Sequence[Request]]]) -> Generated:
        """Each call is a step. `calls` may be a generator that does something else between two of them."""
        return self.generated([self.call(Generate(step, list(each), self._logprobs())) for step, each in calls])

    def call(self, action: Generate) -> Call:
        self._announce(action, f"prompts of {[len(each.prompt) for each in action.requests]} tokens")
        start = time.perf_counter()
        sent, outputs = action.on(self.driver)
        seconds = time.perf_counter() - start
        return Call(action.step, sent, outputs, self.driver.counts(), seconds)

    def generated(self, calls: list[Call]) -> Generated:
        return Generated(calls, self._logprobs(), self.model_config.get_vocab_size())

    def memory_in_use(self) -> int | None:
        """On the case's units, as the parent reads it from outside the engine."""
        self._channel.send(MemoryWanted())
        return self._channel.receive(MemoryInUse).used_bytes

    @contextlib.contextmanager
    def alone(self) -> Iterator[Callable[[], float]]:
        """Within this, no other case or reference works on the host. It gives a function that times a fixed job."""
        self._ask_for_quiet(alone=True)
        yield self._calibrate
        self._ask_for_quiet(alone=False)

    def _ask_for_quiet(self, alone: bool) -> None:
        self._channel.send(QuietWanted(alone))
        self._channel.receive(GoOn)

    def _calibrate(self) -> float:
        self._channel.send(CalibrationWanted())
        return self._channel.receive(Calibrated).seconds

    def _announce(self, action: Action, detail: str) -> None:
        self.step(action.step, detail)
        self._channel.send(action)

    def _logprobs(self) -> int | None:
        if self.configuration.drafts and not adapter.drafts_with_logprobs():
            return None
        allowed: int = self.model_config.max_logprobs
        return TOP_LOGPROBS if allowed < 0 else min(TOP_LOGPROBS, allowed)


@functools.cache
def _tokenizer(path: str, trust_remote_code: bool) -> Any:
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(path, trust_remote_code=trust_remote_code)
