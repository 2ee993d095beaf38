"""The engine as a workload sees it. docs/reference/api.md describes it for those who write a workload.

A workload is a set of requests and the check of their output. A step is a named part of a workload, and an engine step
is one forward pass. The `driver` makes the calls to vLLM, through `LLM`, `AsyncLLM` or the server.
"""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

from ..drivers.protocol import Driver
from ..drivers.trace import play_trace
from ..exceptions import EngineStalled, RequestRefused
from ..origin import is_on_purpose
from ..protocol import wire
from ..protocol.engine import Configuration, ModelInfo
from ..protocol.readback import Counts, Step
from ..protocol.requests import Output, Pooling, Request
from ..protocol.transcript import AbortedBatch, Action, Batch, MemoryRelease, PoolingBatch, Transcript
from ..readback.metrics import CACHE_USAGE, ENGINE_STEPS, RUNNING_REQUESTS, counts_of
from ..readback.optional import optional
from .prompts import Prompts
from .prose import PROSE

# A device's driver reports freed memory a moment after it was freed.
MEMORY_LAG_SECONDS = 0.5
POLL_SECONDS = 0.02


class Parent(Protocol):
    """The process that started the engine: pytest in a run, or the main process of a reproducing script."""

    def record(self, action: Action) -> None:
        """Note a call of an `Engine` method that is about to be made, so that a script can repeat it."""

    def begin_step(self, name: str) -> None:
        """Note the step to which a crash or a hang belongs from here on."""

    def memory_in_use(self) -> int | None:
        """The bytes in use on the engine's devices, or None if that cannot be read."""

    def reserve_host(self, exclusive: bool) -> None:
        """If `exclusive`, wait until no other test works on this host. Otherwise let the other tests go on."""

    def calibrate(self) -> float:
        """The seconds that a standard computation takes, which shows the host's speed."""


class Engine:
    """Sends one workload's requests to a running vLLM, and keeps the answers in `transcript`.

    Each method takes the name of a step. A crash, a hang or wrong output is reported under that name.
    """

    def __init__(self, driver: Driver, configuration: Configuration, model: ModelInfo, parent: Parent) -> None:
        self.configuration = configuration
        self.model = model
        self.transcript = Transcript()
        self.driver = driver
        self._parent = parent
        self._step = ""

    @property
    def llm(self) -> Any:
        """vLLM's own object: an `LLM`, an `AsyncLLM` under data parallelism, or an OpenAI client."""
        self._parent.record(Action("llm", self._step))
        return self.driver.llm

    def tokenizer(self) -> Any:
        return load_tokenizer(self.model.tokenizer, self.model.trust_remote_code)

    def prompts(self, seed: int) -> Prompts:
        """A source of prompts that fit this engine. Another seed gives other prompts."""
        return Prompts(self.tokenizer().encode(PROSE, add_special_tokens=False), self.configuration, seed)

    def step(self, name: str, detail: str = "") -> None:
        """Begin a step. Only a workload that uses `llm` needs to call this."""
        print(f"vllm-matrix: {name}: {detail}" if detail else f"vllm-matrix: {name}")
        self._parent.begin_step(name)
        self._step = name

    def generate(self, step: str, requests: Sequence[Request]) -> Batch:
        """Send the requests together, and wait until all have finished.

        Raises `RequestRefused` if the engine does not accept one of them.
        """
        routed = self.driver.route(requests)
        self._begin(Action("generate", step, routed), f"prompts of {[len(each.prompt) for each in routed]} tokens")
        return self._batch(step, routed, lambda: (self.driver.generate(routed, self.model.logprobs), []))

    def play(self, step: str, requests: Sequence[Request]) -> Batch:
        """Play a trace: send and abort each request at its own engine step, and wait until all have ended."""
        routed = self.driver.route(requests)
        self._begin(Action("play", step, routed), f"a trace of {len(routed)} requests")
        return self._batch(step, routed, lambda: play_trace(self.driver, routed, self.model.logprobs))

    def new_steps(self) -> list[Step] | None:
        """The first worker's forward passes since the last call. None if they cannot be recorded."""
        answers = optional(self.driver.call_workers, "matrix_new_steps")
        return wire.decode(answers[0]).steps if answers else None

    def host_bytes(self) -> int:
        """The host memory that all of the engine's processes hold now."""
        import psutil  # vLLM depends on it.

        own = psutil.Process()
        readings = (optional(process.memory_info) for process in (own, *own.children(recursive=True)))
        return sum(reading.rss for reading in readings if reading)

    def device_bytes(self) -> int | None:
        """The memory in use on the engine's devices now, or None if it cannot be read."""
        return self._parent.memory_in_use()

    def refusal(self, step: str, request: Request) -> str | None:
        """The engine's reason for not accepting this request, or None if it does accept it.

        The server can only be asked by sending the request. If the request runs, its output goes into the transcript.
        """
        if self.driver.can_check_requests:
            return self.driver.refusal(request)
        try:
            # The salt keeps this prompt from being found in the prefix cache by a later step.
            self.generate(step, [replace(request, sampling={**request.sampling, "cache_salt": step})])
        except RequestRefused as refused:
            # The server gives the same answer to every `ValueError`, also to one that is a bug.
            if not is_on_purpose(None, str(refused)):
                raise
            return str(refused)
        return None

    def pool(self, step: str, request: Pooling) -> None:
        """Have a pooling model embed, classify or score some texts."""
        self._begin(Action("pool", step, pooling=request))
        self.transcript.pooling_batches.append(PoolingBatch(step, request, self.driver.pool(request)))

    def abort(self, step: str, requests: Sequence[Request]) -> None:
        """Send the requests, abort them once they run, and count the engine's steps until it is idle again."""
        routed = self.driver.route(requests)
        self._begin(Action("abort", step, routed))
        before = self.driver.metrics().get(ENGINE_STEPS)
        request_ids = self.driver.submit(routed, None)
        while before is not None and self.driver.is_busy() and self.driver.metrics()[ENGINE_STEPS] == before:
            self.driver.step()
        for request_id in request_ids:
            self.driver.abort(request_id)
        # vLLM updates its metrics only when an engine step gives output, so one more request must refresh them.
        self.driver.generate([replace(routed[0], new_tokens=2)], None)
        while self.driver.metrics().get(RUNNING_REQUESTS):
            self.driver.step()
            time.sleep(POLL_SECONDS)
        engine_steps = None if before is None else int(self.driver.metrics()[ENGINE_STEPS] - before)
        self.transcript.aborted_batches.append(AbortedBatch(step, routed, engine_steps))

    def sleep(self, step: str) -> None:
        """Put the engine to sleep at level 1, and measure how much device memory it gives up."""
        self._begin(Action("sleep", step))
        awake = self._parent.memory_in_use()
        self.driver.sleep()
        time.sleep(MEMORY_LAG_SECONDS)
        asleep = self._parent.memory_in_use()
        released = None if awake is None or asleep is None else awake - asleep
        self.transcript.memory_releases.append(MemoryRelease(step, released))

    def wake(self, step: str) -> None:
        self._begin(Action("wake", step))
        self.driver.wake()

    def reset_prefix_cache(self, step: str) -> None:
        self._begin(Action("reset_prefix_cache", step))
        self.driver.reset_prefix_cache()

    def prefill_cache_usage(self, step: str) -> float | None:
        """Wait for a pair's prefill engine to free its KV cache. Returns the share that stays in use, if known."""
        self.step(step)
        return self.driver.prefill_cache_usage()

    @contextlib.contextmanager
    def exclusive_host(self) -> Iterator[Callable[[], float]]:
        """Keep all other tests off this host's cores, for timing. It yields `Parent.calibrate`."""
        self._parent.reserve_host(exclusive=True)
        yield self._parent.calibrate
        self._parent.reserve_host(exclusive=False)

    def _batch(self, step: str, requests: list[Request], send: Callable[[], tuple[list[Output], list[int]]]) -> Batch:
        """Add what `send` gives to the transcript: the outputs, and for a trace the engine step at which each came."""
        before, start = counts_of(self.driver.metrics()), time.perf_counter()
        try:
            outputs, ends = send()
        except RequestRefused:
            self._parent.record(Action("refused", step))
            raise
        except EngineStalled as stalled:
            raise EngineStalled(f"{stalled}; {free_blocks(self.configuration, self.driver.metrics())}") from None
        seconds = time.perf_counter() - start
        # vLLM does not know the tokens of a prompt that it got as embeddings.
        outputs = [replace(out, prompt=each.prompt) if each.embeddings else out for each, out in zip(requests, outputs)]
        batch = Batch(step, requests, outputs, growth(before, counts_of(self.driver.metrics())), seconds, ends)
        self.transcript.batches.append(batch)
        return batch

    def _begin(self, action: Action, detail: str = "") -> None:
        self.step(action.step, detail)
        self._parent.record(action)


def free_blocks(configuration: Configuration, metrics: Mapping[str, float]) -> str:
    """Say how much room the KV cache has, for a message."""
    if not (configuration.cache_blocks and configuration.block_size and CACHE_USAGE in metrics):
        return "the free blocks of the KV cache could not be read"
    blocks = configuration.cache_blocks - 1  # vLLM keeps one block back.
    free = max(round(blocks * (1 - metrics[CACHE_USAGE])), 0)
    return (
        f"{free:,} of the KV cache's {blocks:,} blocks are free, which hold {free * configuration.block_size:,} tokens"
    )


def growth(before: Counts, after: Counts) -> Counts:
    """How much each of vLLM's counters has grown."""
    totals = {name: total for name, total in vars(after).items() if total is not None}
    return Counts(**{name: total - (getattr(before, name) or 0) for name, total in totals.items()})


@functools.cache
def load_tokenizer(path: str, trust_remote_code: bool) -> Any:
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(path, trust_remote_code=trust_remote_code)
