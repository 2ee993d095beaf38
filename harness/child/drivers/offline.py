"""An engine behind `vllm.LLM`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..protocol import wire
from ..protocol.engine import EngineJob, Worker
from . import admission
from .protocol import Request


class Offline:
    def __init__(self, arguments: wire.Arguments, job: EngineJob) -> None:
        from vllm import LLM

        self.llm = LLM(**arguments)

    @staticmethod
    def suits(job: EngineJob) -> bool:
        return True

    def watch(self) -> None:
        self.llm.collective_rpc("matrix_watch", args=())

    def read_back(self) -> list[Worker]:
        return [wire.decode(text) for text in self.llm.collective_rpc("matrix_read_back", args=(None,))]

    def refusal(self, request: Request) -> str | None:
        engine = self.llm.llm_engine
        return admission.refusal(engine, lambda: engine.add_request("admission", *request.for_vllm(None)))

    def generate(self, requests: Sequence[Request], logprobs: int | None) -> tuple[list[Request], list[Any]]:
        prompts, params = zip(*(request.for_vllm(logprobs) for request in requests))
        return list(requests), self.llm.generate(list(prompts), list(params), use_tqdm=False)

    def in_process(self) -> bool:
        core = getattr(self.llm.llm_engine, "engine_core", None)
        return core is None or type(core).__name__ == "InprocClient"

    def close(self) -> None:
        if core := getattr(self.llm.llm_engine, "engine_core", None):
            core.shutdown()
