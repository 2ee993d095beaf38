"""Starts the server, and sends each request of a call as a client of its own."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ...inputs import adapters
from ...protocol.engine import Counts, EngineJob, Worker
from ...protocol.requests import Adapter, Output, Pooling, Request
from ...protocol.wire import Arguments
from ...readback import metrics
from ...stops import CannotExercise, RequestRefused, ServerFailed
from ..protocol import Driver, read_back_through_files
from . import bodies, command
from .client import HOST, Client

MAX_CLIENTS = 64
_POLL_SECONDS = 0.1
# These open the routes that reach the workers, put the engine to sleep, and load adapters.
ROUTES = {"VLLM_SERVER_DEV_MODE": "1", "VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1"}
# A pasted configuration may have these. With any of them, our client could not reach the server.
_ACCESS = ("api_key", "uds", "ssl_keyfile", "ssl_certfile", "headless", "grpc")


class Server(Driver):
    can_be_asked = False

    def __init__(self, arguments: Arguments, job: EngineJob) -> None:
        if job.ranks != "busy":
            raise CannotExercise(f"the server chooses each request's rank, so 'ranks: {job.ranks}' cannot be had")
        self._client = Client()
        self._adapters: set[Adapter] = set()
        # A second front end would have metrics of its own, and refuses to load adapters.
        own = {"host": HOST, "port": self._client.port, "api_server_count": 1, "enable_prompt_tokens_details": True}
        words = command.resolve({**arguments, **dict.fromkeys(_ACCESS), **own})
        os.environ.update(ROUTES, VLLM_API_KEY=self._client.key)
        self._process = command.start(words)
        self._wait_until_healthy()
        self._model: str = self.llm.models.list().data[0].id

    @staticmethod
    def suits(job: EngineJob) -> bool:
        return job.entrypoint == "server"

    @functools.cached_property
    def llm(self) -> Any:
        import openai

        address = f"http://{HOST}:{self._client.port}/v1"
        direct = openai.DefaultHttpxClient(trust_env=False)  # A proxy of the user's cannot reach our loopback.
        return openai.OpenAI(base_url=address, api_key=self._client.key, http_client=direct, max_retries=0)

    def read_back(self) -> list[Worker]:
        return read_back_through_files(self.call_workers)

    def counts(self) -> Counts:
        return metrics.counts_of(self._metrics())

    def generate(self, requests: Sequence[Request], logprobs: int | None) -> tuple[list[Request], list[Output]]:
        for adapter in {request.adapter for request in requests if request.adapter} - self._adapters:
            where = {"lora_name": adapters.name_of(adapter), "lora_path": adapters.folder(adapter)}
            self._client.post("/v1/load_lora_adapter", where)
            self._adapters.add(adapter)
        with ThreadPoolExecutor(MAX_CLIENTS) as clients:
            answers = [clients.submit(self._send, request, logprobs) for request in requests]
        for request, answer in zip(requests, answers):
            if isinstance(answer.exception(), RequestRefused):
                self._fail_unless_refused(request, logprobs, answer.exception())
        return list(requests), [answer.result() for answer in answers]

    def abandon(self, request: Request) -> None:
        """Hang up once the first token has come."""
        chunks: Any = self._client.stream(*bodies.generation(request, None, self._model))
        with contextlib.closing(chunks):
            next(chunks)

    def pool(self, pooling: Pooling) -> list[list[float]]:
        def post(path: str, **body: object) -> Any:
            return self._client.post(path, {"model": self._model, **body})["data"]

        if pooling.task == "embed":
            return [each["embedding"] for each in post("/v1/embeddings", input=pooling.texts)]
        if pooling.task == "classify":
            return [each["probs"] for each in post("/classify", input=pooling.texts)]
        return [[each["score"]] for each in post("/score", text_1=pooling.query, text_2=pooling.texts)]

    def sleep(self) -> None:
        self._client.post("/sleep?level=1")

    def wake(self) -> None:
        self._client.post("/wake_up")

    def forget_prefixes(self) -> None:
        self._client.post("/reset_prefix_cache")

    def close(self) -> None:
        self._process.terminate()
        self._process.join()
        if self._process.exitcode not in (0, -signal.SIGTERM):
            raise ServerFailed(f"vllm serve ended with return code {self._process.exitcode}")

    def _wait_until_healthy(self) -> None:
        while self._process.is_alive():
            with contextlib.suppress(ServerFailed):
                self._client.get("/health")
                return
            time.sleep(_POLL_SECONDS)
        raise ServerFailed(f"vllm serve ended with return code {self._process.exitcode} before it was ready")

    def call_workers(self, method: str, *args: str) -> None:
        self._client.post("/collective_rpc", {"method": method, "args": args})

    def _metrics(self) -> dict[str, int]:
        return metrics.totals_in(self._client.get("/metrics"))

    def _send(self, request: Request, logprobs: int | None) -> Output:
        path, body = bodies.generation(request, logprobs, self._model)
        return bodies.output(self._client.stream(path, body) if request.stream else [self._client.post(path, body)])

    def _fail_unless_refused(self, request: Request, logprobs: int | None, first_answer: object) -> None:
        """The server answers 400 to any `ValueError`, also to one over output that it cannot write, such as NaN."""
        before = self._metrics().get(metrics.GENERATED_TOKENS)
        try:
            self._send(request, logprobs)
        except RequestRefused as refused:
            if self._metrics().get(metrics.GENERATED_TOKENS) == before:
                raise
            raise ServerFailed(f"after it had generated, {refused}") from None
        raise ServerFailed(f"a request that worked when it was sent again had failed: {first_answer}")
