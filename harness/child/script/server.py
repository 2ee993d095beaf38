"""A script's engine behind `vllm serve`. Its answers get the shape of `LLM`'s, for the checks."""

from __future__ import annotations

import contextlib
import http.client
import json
import shlex
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Any

from ..drivers.server.command import flags
from .inputs import request
from .verdict import at_most, say


def build(arguments: dict[str, Any]) -> Any:
    from vllm.engine.arg_utils import FlexibleArgumentParser
    from vllm.entrypoints.cli.serve import make_arg_parser

    words = flags(arguments, set(make_arg_parser(FlexibleArgumentParser())._option_string_actions))
    say(f"vllm serve {shlex.join(words)}")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    serve = [sys.executable, "-m", "vllm.entrypoints.cli.main", "serve", *words, "--host=127.0.0.1", f"--port={port}"]
    server = SimpleNamespace(process=subprocess.Popen(serve), port=port)
    while server.process.poll() is None:
        with contextlib.suppress(OSError):
            server.model = json.load(call(server, "/v1/models"))["data"][0]["id"]
            return server
        time.sleep(0.5)
    sys.exit(f"vllm serve ended with return code {server.process.returncode} before it was ready")


def call(server: Any, path: str, body: object = None) -> Any:
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    headers = {"Content-Type": "application/json", "Connection": "close"}
    connection.request("GET" if body is None else "POST", path, None if body is None else json.dumps(body), headers)
    response = connection.getresponse()
    if response.status != 200:
        raise RuntimeError(f"{path} answered {response.status}: {response.read().decode()}")
    return response


def generate(server: Any, *requests: Any) -> list[Any]:
    """Each request is a client of its own."""
    for adapter in {each.adapter.lora_name: each.adapter for each in requests if each.adapter}.values():
        with contextlib.suppress(RuntimeError):  # It is loaded already.
            call(server, "/v1/load_lora_adapter", {"lora_name": adapter.lora_name, "lora_path": adapter.lora_path})
    with ThreadPoolExecutor(64) as clients:
        return list(clients.map(lambda each: output_of(each, post(server, each)), requests))


def chat(server: Any, *requests: Any) -> list[Any]:
    for each in requests:
        count = each.sampling["logprobs"]
        each.sampling.update(messages=[{"role": "user", "content": each.prompt}], top_logprobs=count)
    return generate(server, *requests)


def post(server: Any, request: Any) -> Any:
    body = {**request.sampling, "stream": request.stream, "return_token_ids": True, "return_tokens_as_token_ids": True}
    body["model"] = request.adapter.lora_name if request.adapter else server.model
    if "messages" in body:
        return call(server, "/v1/chat/completions", {**body, "logprobs": body["logprobs"] is not None})
    return call(server, "/v1/completions", {**body, "prompt": request.prompt})


def output_of(request: Any, response: Any) -> Any:
    texts = [line[6:] for line in response if line.startswith(b"data: {")] if request.stream else [response.read()]
    answers = [json.loads(text) for text in texts]
    parts = [part for answer in answers for part in answer["choices"]]
    completions = {
        part["index"]: SimpleNamespace(token_ids=[], logprobs=[], text="", finish_reason=None) for part in parts
    }
    for part in parts:
        completion, logprobs = completions[part["index"]], part.get("logprobs") or {}
        completion.token_ids += part.get("token_ids") or []
        completion.text += part.get("text") or (part.get("message") or part.get("delta") or {}).get("content") or ""
        completion.finish_reason = part.get("finish_reason")
        of_a_chat = [(at, *at["top_logprobs"]) for at in logprobs.get("content") or ()]
        rows = logprobs.get("top_logprobs") or [{each["token"]: each["logprob"] for each in row} for row in of_a_chat]
        completion.logprobs += map(row_of, rows)
    of_the_prompt = [
        {token: row[token]["logprob"] for token in row or ()} for row in parts[0].get("prompt_logprobs") or ()
    ]
    return SimpleNamespace(
        request=request,
        prompt_token_ids=next(filter(None, (each.get("prompt_token_ids") for each in (*answers, *parts)))),
        prompt_logprobs=list(map(row_of, of_the_prompt)),
        outputs=list(completions.values()),
        chunks=sum(bool(part.get("token_ids")) for part in parts),
    )


def row_of(logprobs: dict[str, float]) -> dict[int, Any]:
    return {int(token.split(":")[-1]): SimpleNamespace(logprob=logprob) for token, logprob in logprobs.items()}


def abandon(server: Any, request: Any) -> None:
    """Hang up once the first token has come."""
    with post(server, request) as response:
        response.readline()


def check_abort(server: Any, prompt: list[int], new_tokens: int) -> None:
    """The server counts no token of a request that it has dropped, but it counts the engine's steps."""

    def settled_steps() -> float:
        time.sleep(1)
        while metric(server, "vllm:num_requests_running"):
            time.sleep(1)
        return metric(server, "vllm:iteration_tokens_total_count")

    before = settled_steps()
    abandon(server, request(prompt, max_tokens=new_tokens, stream=True))
    # A fast engine takes some steps before it hears of it, and a drafter needs fewer steps than tokens.
    at_most("steps for a client that hung up", new_tokens // 8, settled_steps() - before)


def grammar(**constraint: Any) -> Any:
    return constraint


def embed(server: Any, texts: list[str]) -> list[Any]:
    return [each["embedding"] for each in pool(server, "/v1/embeddings", input=texts)]


def classify(server: Any, texts: list[str]) -> list[Any]:
    return [each["probs"] for each in pool(server, "/classify", input=texts)]


def score(server: Any, texts: list[str], query: str) -> list[Any]:
    return [[each["score"]] for each in pool(server, "/score", text_1=query, text_2=texts)]


def pool(server: Any, path: str, **body: object) -> Any:
    return json.load(call(server, path, {"model": server.model, **body}))["data"]


def sleep(server: Any) -> None:
    call(server, "/sleep?level=1", {})


def wake(server: Any) -> None:
    call(server, "/wake_up", {})


def forget_prefixes(server: Any) -> None:
    call(server, "/reset_prefix_cache", {})


def shut_down(server: Any) -> None:
    server.process.terminate()
    if server.process.wait() not in (0, -15):
        sys.exit(f"vllm serve ended with return code {server.process.returncode}")


def as_users_have_it(server: Any) -> Any:
    import openai

    direct = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(base_url=f"http://127.0.0.1:{server.port}/v1", api_key="none", http_client=direct)


def metric(server: Any, name: str) -> float:
    lines = call(server, "/metrics").read().decode().splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith((f"{name}{{", f"{name}_total{{")))
