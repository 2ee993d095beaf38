"""Starts `vllm serve`, and sends each request to it over a separate connection."""

from __future__ import annotations

import atexit
import contextlib
import functools
import json
import os
import resource
import shutil
import signal
import sys
import tempfile
import time
import uuid
from collections.abc import Sequence
from concurrent import futures
from dataclasses import dataclass
from typing import Any

from ...exceptions import CannotExercise, RequestRefused, ServerFailed
from ...protocol.engine import Ranks
from ...protocol.requests import Adapter, Output, Pooling, Request
from ...protocol.wire import Arguments
from ...readback.metrics import GENERATED_TOKENS, metrics_on_page
from ..protocol import Driver
from .bodies import generation_request, output_of
from .client import Connection
from .command import resolve_flags, start_server

MAX_CLIENTS = 4096
"""It must be above `max_num_seqs`, so that requests wait in vLLM's queue and not in ours."""
WAIT_SECONDS = 0.05
# These open the routes that call the workers, put the engine to sleep, and load adapters.
DEVELOPMENT_ROUTES = {"VLLM_SERVER_DEV_MODE": "1", "VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1"}
# These options are dropped from the user's arguments. With any of them, the harness could not reach the server.
ACCESS_OPTIONS = ("host", "port", "api_key", "ssl_keyfile", "ssl_certfile", "headless", "grpc")


@dataclass(frozen=True)
class Submitted:
    request: Request
    logprobs: int | None
    connection: Connection
    answer: futures.Future[Output]


class Server(Driver):
    can_check_requests = False
    """The server cannot say whether it accepts a request without running the request."""
    start_method = "spawn"
    """With `fork`, the API server need not import vLLM again. vLLM itself still starts the engine's processes."""

    def __init__(self, arguments: Arguments, ranks: Ranks = "busy") -> None:
        """`arguments` are vLLM's. A `ranks` other than `busy` asks for less work on the last data-parallel rank."""
        if ranks != "busy":
            raise CannotExercise(f"'ranks: {ranks}' needs the offline engine, since the server chooses the rank itself")
        # The development routes run code in the workers and ask for no key. Any user of the machine could reach a
        # port on loopback, but only this user can enter the socket's folder.
        private_folder = tempfile.mkdtemp()
        atexit.register(shutil.rmtree, private_folder, ignore_errors=True)
        self._socket_path = f"{private_folder}/server.sock"
        self._adapters: set[Adapter] = set()
        self._submitted: dict[str, Submitted] = {}
        # Each client needs a file descriptor, and the usual soft limit is 1,024.
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        self._clients = futures.ThreadPoolExecutor(MAX_CLIENTS)
        # A second API server would have metrics of its own, and refuses to load adapters.
        overrides = {"uds": self._socket_path, "api_server_count": 1, "enable_prompt_tokens_details": True}
        os.environ.update(DEVELOPMENT_ROUTES)  # Some releases read these as the server's modules are imported.
        os.environ.pop("VLLM_API_KEY", None)
        flags = resolve_flags({**arguments, **dict.fromkeys(ACCESS_OPTIONS), **overrides})
        self._process = start_server(flags, self.start_method)
        self._wait_until_healthy()
        self._model: str = json.loads(self._connect().get("/v1/models"))["data"][0]["id"]

    @functools.cached_property
    def llm(self) -> Any:
        import openai

        # Some releases of `openai` are built on `httpx` and others on `httpx2`. The transport must be of the same one.
        httpx = sys.modules[openai.DefaultHttpxClient.__base__.__module__.partition(".")[0]]
        # `trust_env=False` ignores environment variables such as `HTTP_PROXY`.
        client = openai.DefaultHttpxClient(transport=httpx.HTTPTransport(uds=self._socket_path), trust_env=False)
        return openai.OpenAI(base_url="http://localhost/v1", api_key="unused", http_client=client, max_retries=0)

    def submit(self, requests: Sequence[Request], logprobs: int | None) -> list[str]:
        for adapter in {request.adapter for request in requests if request.adapter} - self._adapters:
            body = {"lora_name": adapter.lora_name(), "lora_path": adapter.lora_path()}
            self._connect().post("/v1/load_lora_adapter", body)
            self._adapters.add(adapter)
        request_ids = [uuid.uuid4().hex for _ in requests]
        for request_id, request in zip(request_ids, requests):
            connection = self._connect()
            answer = self._clients.submit(self._send, connection, request, logprobs)
            self._submitted[request_id] = Submitted(request, logprobs, connection, answer)
        return request_ids

    def step(self) -> dict[str, Output]:
        futures.wait([each.answer for each in self._submitted.values()], timeout=WAIT_SECONDS)
        finished = [request_id for request_id, each in self._submitted.items() if each.answer.done()]
        return {request_id: self._result(self._submitted.pop(request_id)) for request_id in finished}

    def abort(self, request_id: str) -> None:
        """The server aborts a request when its client disconnects."""
        if submitted := self._submitted.pop(request_id, None):
            submitted.connection.hang_up()

    def is_busy(self) -> bool:
        return bool(self._submitted)

    def pool(self, pooling: Pooling) -> list[list[float]]:
        def post(path: str, **body: object) -> Any:
            return self._connect().post(path, {"model": self._model, **body})["data"]

        if pooling.task == "embed":
            return [each["embedding"] for each in post("/v1/embeddings", input=pooling.texts)]
        if pooling.task == "classify":
            return [each["probs"] for each in post("/classify", input=pooling.texts)]
        return [[each["score"]] for each in post("/score", text_1=pooling.query, text_2=pooling.texts)]

    def sleep(self) -> None:
        self._connect().post("/sleep?level=1")

    def wake(self) -> None:
        self._connect().post("/wake_up")

    def reset_prefix_cache(self) -> None:
        self._connect().post("/reset_prefix_cache")

    def preempt_running(self) -> None:
        self._connect().post("/reset_prefix_cache?reset_running_requests=true")

    def call_workers(self, method: Any, *args: Any) -> list[Any]:
        answer = self._connect().post("/collective_rpc", {"method": method, "args": args})
        return list(answer["results"]) if answer else []

    def metrics(self) -> dict[str, float]:
        return metrics_on_page(self._connect().get("/metrics"))

    def close(self) -> None:
        self._process.terminate()
        self._process.join()
        if self._process.exitcode not in (0, -signal.SIGTERM):
            raise ServerFailed(f"vllm serve ended with return code {self._process.exitcode}")

    def _connect(self) -> Connection:
        return Connection(self._socket_path)

    def _wait_until_healthy(self) -> None:
        while self._process.is_alive():
            with contextlib.suppress(ServerFailed):
                self._connect().get("/health")
                return
            time.sleep(WAIT_SECONDS)
        raise ServerFailed(f"vllm serve ended with return code {self._process.exitcode} before it was ready")

    def _send(self, connection: Connection, request: Request, logprobs: int | None) -> Output:
        path, body = generation_request(request, logprobs, self._model)
        return output_of(connection.stream(path, body) if request.stream else [connection.post(path, body)])

    def _result(self, submitted: Submitted) -> Output:
        """The output of a finished request. Raises `RequestRefused` only if vLLM turned it down on purpose.

        The server answers 400 to any `ValueError`, also when it cannot write the output as JSON because of a NaN. So
        the request is sent again, alone. A real refusal repeats, and comes before any token is generated.
        """
        first_error = submitted.answer.exception()
        if not isinstance(first_error, RequestRefused):
            return submitted.answer.result()
        futures.wait([each.answer for each in self._submitted.values()])
        self._submitted.clear()
        tokens_before = self.metrics().get(GENERATED_TOKENS)
        try:
            self._send(self._connect(), submitted.request, submitted.logprobs)
        except RequestRefused as refused:
            if self.metrics().get(GENERATED_TOKENS) == tokens_before:
                raise
            raise ServerFailed(f"after it had generated, {refused}") from None
        raise ServerFailed(f"a request that worked when it was sent again had failed: {first_error}")
