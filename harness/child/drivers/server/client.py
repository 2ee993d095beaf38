"""HTTP to our own server, on loopback."""

from __future__ import annotations

import contextlib
import http.client
import json
import secrets
import socket
from collections.abc import Iterator
from typing import Any

from ...stops import RequestRefused, ServerFailed

HOST = "127.0.0.1"
_REFUSALS = (400, 404, 422, 501)


class Client:
    """No call has a deadline of its own: the parent keeps that of the phase."""

    def __init__(self) -> None:
        with socket.socket() as probe:
            probe.bind((HOST, 0))
            self.port: int = probe.getsockname()[1]
        self.key = secrets.token_hex()

    def get(self, path: str) -> str:
        with self._response("GET", path, None) as response:
            return response.read().decode()

    def post(self, path: str, body: object = None) -> Any:
        """Some of the server's routes answer in plain text, which gives None."""
        with self._response("POST", path, body) as response:
            text = response.read()
            return json.loads(text) if "json" in response.getheader("Content-Type", "") else None

    def stream(self, path: str, body: object) -> Iterator[Any]:
        """Closing the generator hangs up."""
        with self._response("POST", path, body) as response:
            for line in response:
                if line.startswith(b"data: {"):
                    event = json.loads(line[len("data: ") :])
                    if "error" in event:
                        raise ServerFailed(f"{path} broke off: {event['error']}")
                    yield event

    @contextlib.contextmanager
    def _response(self, method: str, path: str, body: object) -> Iterator[http.client.HTTPResponse]:
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {self.key}"}
        try:
            with contextlib.closing(http.client.HTTPConnection(HOST, self.port)) as connection:
                connection.request(method, path, None if body is None else json.dumps(body), headers)
                with connection.getresponse() as response:
                    if response.status != 200:
                        failure = RequestRefused if response.status in _REFUSALS else ServerFailed
                        raise failure(f"{path} answered {response.status}: {response.read().decode(errors='replace')}")
                    yield response
        except (OSError, http.client.HTTPException) as error:
            raise ServerFailed(f"{path} got no answer: {error!r}") from None
