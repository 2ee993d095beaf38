"""The server's driver, against a small HTTP server that stands in for `vllm serve` on the driver's own socket."""

import http.server
import json
import os
import shutil
import socketserver
import stat
import threading
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness.child.drivers.server import driver as server_driver
from harness.child.exceptions import RequestRefused, ServerFailed
from harness.child.protocol.requests import Request
from harness.child.readback.metrics import GENERATED_TOKENS
from tests.running import wait_for

# A prompt's one token says what the stand-in does with the request.
ANSWERS, WAITS, REFUSES, FAILS_AFTER_GENERATING, FAILS_ONCE, CRASHES, BREAKS_OFF = range(7)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        metrics = {GENERATED_TOKENS: self.server.seen[FAILS_AFTER_GENERATING]}
        self.reply(200, {"data": [{"id": "m"}]} if self.path == "/v1/models" else metrics)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        (kind,), seen = body["prompt"], self.server.seen
        seen[kind] += 1
        if kind == WAITS:
            # This read returns when the client disconnects.
            self.rfile.read(1)
            seen["disconnected"] += 1
        elif kind in (REFUSES, FAILS_AFTER_GENERATING) or (kind == FAILS_ONCE and seen[kind] == 1):
            self.reply(400, "no")
        elif kind == CRASHES:
            self.reply(500, "the engine is dead")
        elif body["stream"]:
            events = [answer(body, 1), {"error": "it died"} if kind == BREAKS_OFF else answer(body, 1)]
            self.reply(200, *events, form="data: {}\n\n")
        else:
            self.reply(200, answer(body, body["max_tokens"]))

    def reply(self, status, *parts, form="{}"):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write("".join(form.format(json.dumps(each)) for each in parts).encode())

    def log_message(self, *arguments):
        pass


def answer(body, count):
    choice = {"index": 0, "text": "a", "token_ids": [5] * count, "logprobs": None, "finish_reason": "length"}
    return {"choices": [choice | {"prompt_token_ids": body["prompt"]}]}


@pytest.fixture
def served(monkeypatch):
    """The driver, the stand-in server, and the arguments that the driver gave to that server."""
    started = SimpleNamespace()

    def start_server(arguments, start_method):
        started.arguments = arguments
        server = started.server = socketserver.ThreadingUnixStreamServer(arguments["uds"], Handler)
        server.daemon_threads, server.seen = True, Counter()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return SimpleNamespace(is_alive=lambda: True)

    # These stand in for vLLM's parser and the Prometheus parser, which pytest's interpreter lacks.
    monkeypatch.setattr(server_driver, "resolve_flags", dict)
    monkeypatch.setattr(server_driver, "metrics_on_page", json.loads)
    monkeypatch.setattr(server_driver, "start_server", start_server)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    started.driver = server_driver.Server({"model": "m", "host": "0.0.0.0", "port": 8000})
    yield started
    started.server.shutdown()
    started.server.server_close()
    shutil.rmtree(Path(started.arguments["uds"]).parent)


def test_the_server_listens_only_on_a_socket_in_a_folder_that_no_other_user_can_enter(served):
    folder = Path(served.arguments["uds"]).parent.stat()
    assert (stat.S_IMODE(folder.st_mode), folder.st_uid) == (0o700, os.getuid())
    assert (served.arguments["host"], served.arguments["port"]) == (None, None)


def test_outputs_come_in_the_order_of_their_requests_whether_streamed_or_not(served):
    requests = [Request([ANSWERS], 3), Request([ANSWERS], 2, stream=True), Request([ANSWERS], 1)]
    outputs = served.driver.generate(requests, None)
    assert [(len(each.completions[0].tokens), each.chunks) for each in outputs] == [(3, 1), (2, 2), (1, 1)]


@pytest.mark.parametrize("stream", [False, True])
def test_one_request_finishes_while_another_waits_and_an_abort_disconnects_that_one(served, stream):
    driver, seen = served.driver, served.server.seen
    waiting, quick = driver.submit([Request([WAITS], 900, stream=stream), Request([ANSWERS], 1)], None)
    finished = []
    wait_for(lambda: finished.extend(driver.step()) or (finished and seen[WAITS]))
    assert (finished, driver.is_busy(), seen["disconnected"]) == ([quick], True, 0)
    driver.abort(waiting)
    wait_for(lambda: seen["disconnected"])
    assert (driver.is_busy(), driver.step()) == (False, {})


def test_aborting_a_request_that_has_finished_does_nothing(served):
    (request_id,) = served.driver.submit([Request([ANSWERS], 1)], None)
    wait_for(served.driver.step)
    served.driver.abort(request_id)
    assert not served.driver.is_busy()


@pytest.mark.parametrize(
    ("kind", "error", "words"),
    [
        (REFUSES, RequestRefused, "answered 400"),
        (FAILS_AFTER_GENERATING, ServerFailed, "after it had generated"),
        (FAILS_ONCE, ServerFailed, "worked when it was sent again"),
        (CRASHES, ServerFailed, "answered 500"),
        (BREAKS_OFF, ServerFailed, "broke off: it died"),
    ],
)
def test_only_an_answer_of_400_that_repeats_before_any_token_is_a_refusal(served, kind, error, words):
    with pytest.raises(error, match=words):
        served.driver.generate([Request([kind], 2, stream=kind == BREAKS_OFF)], None)
    assert not served.driver.is_busy()
