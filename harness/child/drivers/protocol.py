"""The interface of a driver, which builds a vLLM engine and sends requests to it."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any

from ..exceptions import EngineStalled, UnreadableVllm
from ..protocol.engine import Ranks
from ..protocol.requests import Output, Pooling, Request
from ..protocol.wire import Arguments
from ..readback.metrics import metrics_of_this_process
from ..readback.optional import optional
from .progress import ProgressWatch


class Driver(abc.ABC):
    """One running engine. A method that sends a request raises `RequestRefused` if the engine does not accept it."""

    can_check_requests = True
    """Whether this driver implements the method `refusal`."""
    llm: Any
    """The object that a user of vLLM would hold: an `LLM`, an `AsyncLLM` or an OpenAI client."""

    @abc.abstractmethod
    def __init__(self, arguments: Arguments, ranks: Ranks = "busy") -> None:
        """Build the engine. `ranks` says how much work the last data-parallel rank gets."""

    @abc.abstractmethod
    def submit(self, requests: Sequence[Request], logprobs: int | None) -> list[str]:
        """Queue the requests without waiting for them, and return their ids. Ask for `logprobs` per token."""

    @abc.abstractmethod
    def step(self) -> dict[str, Output]:
        """Let the engine work for a moment. Returns the outputs of the requests that have finished, by id.

        An engine in this process runs one forward pass. An engine in another process does not wait for this call.
        """

    @abc.abstractmethod
    def abort(self, request_id: str) -> None:
        """Abort a request. It gives no output."""

    @abc.abstractmethod
    def is_busy(self) -> bool:
        """Whether a submitted request has neither finished nor been aborted."""

    def generate(self, requests: Sequence[Request], logprobs: int | None) -> list[Output]:
        """Run the requests to their end. The outputs keep the requests' order. A lost request has no output.

        Raises `EngineStalled` if the engine leaves requests waiting and runs none.
        """
        request_ids = self.submit(requests, logprobs)
        outputs: dict[str, Output] = {}
        # Workers answer a call only between two steps. Every worker has `check_health`, which does next to nothing.
        watch = ProgressWatch(self.metrics, lambda: optional(self.call_workers, "check_health"))
        while self.is_busy():
            outputs.update(self.step())
            if watch.is_stalled():
                waiting = [each for request_id, each in zip(request_ids, requests) if request_id not in outputs]
                lengths = [len(each.prompt) + each.new_tokens for each in waiting]
                raise EngineStalled(f"the engine takes steps and runs nothing, while requests of {lengths} tokens wait")
        if outputs and outputs.keys().isdisjoint(request_ids):
            raise UnreadableVllm(f"it gave the requests {request_ids} other ids, such as {min(outputs)!r}")
        return [outputs[request_id] for request_id in request_ids if request_id in outputs]

    def route(self, requests: Sequence[Request]) -> list[Request]:
        """The requests to submit in place of `requests`. Under data parallelism, each rank gets its own copies."""
        return list(requests)

    def refusal(self, request: Request) -> str | None:
        """The engine's reason for not accepting a request, found without running the request."""
        raise NotImplementedError

    @abc.abstractmethod
    def pool(self, pooling: Pooling) -> list[list[float]]:
        """One vector for each text."""

    @abc.abstractmethod
    def sleep(self) -> None: ...

    @abc.abstractmethod
    def wake(self) -> None: ...

    @abc.abstractmethod
    def reset_prefix_cache(self) -> None: ...

    def preempt_running(self) -> None:  # noqa: B027
        """Preempt every running request. It does nothing if the engine has no way to do so, as in vLLM 0.11."""

    def prefill_cache_usage(self) -> float | None:
        """Wait for a pair's prefill engine to free its KV cache. Returns the share that stays in use, if known."""
        return None

    @abc.abstractmethod
    def call_workers(self, method: Any, *args: Any) -> list[Any]:
        """vLLM's `collective_rpc`. Under data parallelism all workers run it, but only the first rank's reply."""

    def metrics(self) -> dict[str, float]:
        """vLLM's Prometheus metrics by name, each summed over the data-parallel ranks."""
        return metrics_of_this_process()

    def in_process(self) -> bool:
        """Whether the engine core runs in this process."""
        return False

    @abc.abstractmethod
    def close(self) -> None:
        """Shut the engine down."""
