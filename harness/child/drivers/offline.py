"""An engine behind `vllm.LLM`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..protocol import wire
from ..protocol.engine import Counts, EngineJob, Worker
from ..protocol.requests import Output, Pooling, Request
from ..readback.metrics import read_counts
from . import admission, objects
from .protocol import Driver


class Offline(Driver):
    def __init__(self, arguments: wire.Arguments, job: EngineJob) -> None:
        from vllm import LLM

        self._llm = LLM(**arguments)

    @staticmethod
    def suits(job: EngineJob) -> bool:
        return True

    @property
    def llm(self) -> Any:
        return self._llm

    def call_workers(self, method: str, *args: str) -> None:
        self._llm.collective_rpc(method, args=args)

    def read_back(self) -> list[Worker]:
        return [wire.decode(text) for text in self._llm.collective_rpc("matrix_read_back", args=(None,))]

    def counts(self) -> Counts:
        return read_counts()

    def refusal(self, request: Request) -> str | None:
        engine = self._llm.llm_engine
        prompt, params = objects.prompt(request), objects.params(request, None)
        return admission.refusal(engine, lambda: engine.add_request("admission", prompt, params))

    def generate(self, requests: Sequence[Request], logprobs: int | None) -> tuple[list[Request], list[Output]]:
        """The requests are all chats, or none is."""
        is_chat = requests[0].chat is not None
        send = self._llm.chat if is_chat else self._llm.generate
        prompts = [objects.messages(request) if is_chat else objects.prompt(request) for request in requests]
        params = [objects.params(request, logprobs) for request in requests]
        loras = [objects.lora(request) for request in requests]
        with admission.refused_before_a_step(self._llm.llm_engine):
            results = send(prompts, params, lora_request=loras if any(loras) else None, use_tqdm=False)
        return list(requests), [objects.output(result) for result in results]

    def pool(self, pooling: Pooling) -> list[list[float]]:
        llm, texts = self._llm, pooling.texts
        with admission.refused_before_a_step(llm.llm_engine):
            if pooling.task == "embed":
                return [result.outputs.embedding for result in llm.embed(texts, use_tqdm=False)]
            if pooling.task == "classify":
                return [result.outputs.probs for result in llm.classify(texts, use_tqdm=False)]
            return [[result.outputs.score] for result in llm.score(pooling.query, texts, use_tqdm=False)]

    def sleep(self) -> None:
        self._llm.sleep(level=1)

    def wake(self) -> None:
        self._llm.wake_up()

    def forget_prefixes(self) -> None:
        self._llm.reset_prefix_cache()

    def in_process(self) -> bool:
        core = getattr(self._llm.llm_engine, "engine_core", None)
        return core is None or type(core).__name__ == "InprocClient"

    def close(self) -> None:
        if core := getattr(self._llm.llm_engine, "engine_core", None):
            core.shutdown()
