"""Speaks HTTP to the `vllm serve` process that the harness has started, over a Unix socket."""

from __future__ import annotations

import contextlib
import http.client
import json
import socket
from collections.abc import Iterator
from typing import Any

from ...exceptions import RequestRefused, ServerFailed

REFUSAL_STATUSES = (400, 404, 422, 501)
"""With these HTTP statuses, the server turns a request down on purpose."""


class Connection:
    """Carries one HTTP request. It has no timeout, because pytest's process kills this one if it takes too long."""

    def __init__(self, socket_path: str) -> None:
        self._socket_path = socket_path
        self._socket: socket.socket | None = None
        self._has_hung_up = False

    def get(self, path: str) -> str:
        with self._response("GET", path, None) as response:
            return response.read().decode()

    def post(self, path: str, body: object = None) -> Any:
        """Returns the answer as JSON data, or None for a route that answers in plain text."""
        with self._response("POST", path, body) as response:
            text = response.read()
            return json.loads(text) if "json" in response.getheader("Content-Type", "") else None

    def stream(self, path: str, body: object) -> Iterator[Any]:
        """Yields each server-sent event as JSON data."""
        with self._response("POST", path, body) as response:
            for line in response:
                if line.startswith(b"data: {"):
                    event = json.loads(line[len("data: ") :])
                    if "error" in event:
                        raise ServerFailed(f"{path} broke off: {event['error']}")
                    yield event

    def hang_up(self) -> None:
        """Disconnect, as a client that gives up does. Another thread may be waiting for the answer."""
        self._has_hung_up = True
        if self._socket:
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    @contextlib.contextmanager
    def _response(self, method: str, path: str, body: object) -> Iterator[http.client.HTTPResponse]:
        try:
            with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
                self._socket = connection.sock = socket.socket(socket.AF_UNIX)
                self._socket.connect(self._socket_path)
                if self._has_hung_up:
                    raise ConnectionAbortedError
                content = None if body is None else json.dumps(body)
                connection.request(method, path, content, {"Content-Type": "application/json"})
                with connection.getresponse() as response:
                    if response.status != 200:
                        failure = RequestRefused if response.status in REFUSAL_STATUSES else ServerFailed
                        raise failure(f"{path} answered {response.status}: {response.read().decode(errors='replace')}")
                    yield response
        except (OSError, http.client.HTTPException) as error:
            raise ServerFailed(f"{path} got no answer: {error!r}") from None
