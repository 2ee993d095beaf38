"""Drives an engine through `vllm.LLM`."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

from ..exceptions import UnreadableVllm
from ..protocol.engine import Ranks
from ..protocol.requests import Output, Pooling, Request
from ..protocol.wire import Arguments
from .admission import refusal_of, refused_before_a_step
from .objects import chat_messages, lora_request, output_from_vllm, sampling_params, vllm_prompt
from .protocol import Driver


class Offline(Driver):
    def __init__(self, arguments: Arguments, ranks: Ranks = "busy") -> None:
        """`arguments` are vLLM's engine arguments. `ranks` matters only under data parallelism, so it is unused."""
        from vllm import LLM

        self.llm = LLM(**arguments)

    def submit(self, requests: Sequence[Request], logprobs: int | None) -> list[str]:
        """Queue the requests and return their ids. Either all of the requests are chats, or none is."""
        is_chat = requests[0].chat is not None
        send = self.llm.chat if is_chat else self.llm.generate
        prompts = [chat_messages(request) if is_chat else vllm_prompt(request) for request in requests]
        params = [sampling_params(request, logprobs) for request in requests]
        adapters = [lora_request(request) for request in requests]
        first_id = self.llm.request_counter.counter
        # `generate` and `chat` queue the requests and then call `_run_engine`. vLLM 0.11 has no method that only
        # queues them, so `_run_engine` is switched off for this call.
        self.llm._run_engine = lambda *args, **kwargs: []
        try:
            with refused_before_a_step(self.llm.llm_engine):
                finished = send(prompts, params, lora_request=adapters if any(adapters) else None, use_tqdm=False)
        finally:
            del self.llm._run_engine
        if finished:  # No step would give these outputs, and the device would be blamed for losing them.
            raise UnreadableVllm("`LLM.generate` no longer runs its requests in `_run_engine`")
        return [str(first_id + number) for number in range(len(requests))]

    def step(self) -> dict[str, Output]:
        return {result.request_id: output_from_vllm(result) for result in self.llm.llm_engine.step() if result.finished}

    def abort(self, request_id: str) -> None:
        self.llm.llm_engine.abort_request([request_id])

    def is_busy(self) -> bool:
        return bool(self.llm.llm_engine.has_unfinished_requests())

    def refusal(self, request: Request) -> str | None:
        """vLLM's reason for not accepting the request, or None. The request is not run."""
        engine = self.llm.llm_engine
        prompt, params = vllm_prompt(request), sampling_params(request, None)
        return refusal_of(engine, lambda: engine.add_request("admission", prompt, params))

    def pool(self, pooling: Pooling) -> list[list[float]]:
        """One vector for each text. An error from before the first engine step may become `RequestRefused`."""
        llm, texts = self.llm, pooling.texts
        with refused_before_a_step(llm.llm_engine):
            if pooling.task == "embed":
                return [result.outputs.embedding for result in llm.embed(texts, use_tqdm=False)]
            if pooling.task == "classify":
                return [result.outputs.probs for result in llm.classify(texts, use_tqdm=False)]
            return [[result.outputs.score] for result in llm.score(pooling.query, texts, use_tqdm=False)]

    def sleep(self) -> None:
        self.llm.sleep(level=1)

    def wake(self) -> None:
        self.llm.wake_up()

    def reset_prefix_cache(self) -> None:
        self.llm.reset_prefix_cache()

    def preempt_running(self) -> None:
        if "reset_running_requests" in inspect.signature(self.llm.reset_prefix_cache).parameters:
            self.llm.reset_prefix_cache(reset_running_requests=True)

    def call_workers(self, method: Any, *args: Any) -> list[Any]:
        return list(self.llm.collective_rpc(method, args=args))

    def in_process(self) -> bool:
        """Whether vLLM's engine core runs in this process."""
        core = getattr(self.llm.llm_engine, "engine_core", None)
        return core is None or type(core).__name__ == "InprocClient"

    def close(self) -> None:
        if core := getattr(self.llm.llm_engine, "engine_core", None):
            core.shutdown()
