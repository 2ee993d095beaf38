"""Drives a prefill engine and a decode engine as one, as the proxy in front of a disaggregated deployment does.

Each request goes first to the prefill engine, which computes the prompt's KV cache and holds its blocks. It then goes
to the decode engine with `kv_transfer_params` that say where that cache is. A KV connector of vLLM moves the cache.
A request with a `role` is the exception: it runs on that one engine alone.
"""

from __future__ import annotations

import os
import socket
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .. import connectors
from ..exceptions import CannotExercise
from ..protocol.engine import Ranks
from ..protocol.requests import Output, Pooling, Request
from ..protocol.wire import Arguments
from ..readback.metrics import CACHE_USAGE
from .protocol import Driver
from .remote import Remote

GATHER_SECONDS = 1.0
"""Prefilled requests wait this long for the others, so that a batch reaches the decode engine as a batch."""
SERVER_ABORT_SECONDS = 0.5
"""A server tells the prefill engine of an abort only if it has read the request. So it gets this long to read it."""
FREEING_SECONDS = 45
"""How long the prefill engine may take to free its blocks. NIXL frees blocks that nobody fetches after 30 s."""


@dataclass
class _Flight:
    """A request on its way through both engines."""

    id: str
    request: Request
    logprobs: int | None
    is_aborted: bool = False
    transfer_params: Arguments | None = None
    since: float = 0
    """When the request last went from one stage to the next."""


class Pair(Driver):
    def __init__(
        self,
        arguments: Arguments,
        ranks: Ranks = "busy",
        *,
        prefill: Arguments,
        variables: Mapping[str, str | None],
        drivers: tuple[type[Driver], type[Driver]],
    ) -> None:
        """`arguments` are the decode engine's, and `prefill` are the prefill engine's.

        `variables` says how the prefill engine's environment differs. `drivers` has the class of that engine's driver,
        and then that of the decode engine's. `ranks` says how much work the last data-parallel rank gets.
        If either engine fails, the harness ends all processes of both.
        """
        transfer = {"engine_id": uuid.uuid4().hex, **(prefill.get("kv_transfer_config") or {})}
        self._reserved_ports = [_reserve_a_port() for _ in range(3)]
        decode_port, prefill_port, bootstrap_port = (str(each.getsockname()[1]) for each in self._reserved_ports)
        self._from_the_proxy: Arguments = {}
        if transfer.get("kv_connector") == "MooncakeConnector":
            # Mooncake's prefill engine does not say where the cache is, and leaves that to the proxy.
            os.environ[connectors.MOONCAKE_PORT] = bootstrap_port
            address = f"http://127.0.0.1:{bootstrap_port}"
            self._from_the_proxy = {"remote_engine_id": transfer["engine_id"], "remote_bootstrap_addr": address}
        os.environ[connectors.NIXL_PORT] = decode_port
        connectors.keep_on_loopback()
        self.decode = drivers[1](arguments, ranks)
        prefill = prefill | ({"kv_transfer_config": transfer} if "kv_connector" in transfer else {})
        self.prefill: Any = Remote(drivers[0], prefill, {**variables, connectors.NIXL_PORT: prefill_port})
        self.can_check_requests = self.decode.can_check_requests
        # The keys of `_prefilling` and `_decoding` are the ids that each engine gave to the requests.
        self._prefilling: dict[str, _Flight] = {}
        self._prefilled: list[_Flight] = []
        self._decoding: dict[str, _Flight] = {}

    @property
    def llm(self) -> Any:
        raise CannotExercise("a prefill and a decode engine have no single object of vLLM that serves a request")

    def submit(self, requests: Sequence[Request], logprobs: int | None) -> list[str]:
        flights = [_Flight(uuid.uuid4().hex, request, logprobs) for request in requests]
        for flight in flights:
            if _skips_the_prefill_engine(flight.request):
                self._send_to_decode(flight)
        if others := [flight for flight in flights if not _skips_the_prefill_engine(flight.request)]:
            self._prefilling.update(zip(self.prefill.submit(list(map(_for_prefill, others)), logprobs), others))
        return [flight.id for flight in flights]

    def step(self) -> dict[str, Output]:
        outputs, now = {}, time.monotonic()
        for request_id, output in self.prefill.step().items() if self._prefilling else ():
            flight = self._prefilling.pop(request_id)
            if flight.request.role == "prefill":
                outputs.update({} if flight.is_aborted else {flight.id: output})
            else:
                where = {"do_remote_prefill": True, "transfer_id": flight.id, **self._from_the_proxy}
                flight.transfer_params = where if self._from_the_proxy else output.kv_transfer_params
                flight.since = now
                self._prefilled.append(flight)
        if self._prefilled and (not self._prefilling or now - self._prefilled[0].since > GATHER_SECONDS):
            while self._prefilled:
                self._send_to_decode(self._prefilled.pop(0))
        self._abort_in_decode()
        # An idle engine in this process must take steps too. Only then does it tell the other one of an abort.
        for request_id, output in self.decode.step().items() if self.decode.is_busy() or self.in_process() else ():
            if (decoded := self._decoding.pop(request_id, None)) and not decoded.is_aborted:
                outputs[decoded.id] = replace(output, kv_transfer_params=None)
        return outputs

    def abort(self, request_id: str) -> None:
        """The decode engine aborts the request once it has it. It must then make the prefill engine free the blocks."""
        for flight in (*self._prefilling.values(), *self._prefilled, *self._decoding.values()):
            flight.is_aborted |= flight.id == request_id
        self._abort_in_decode()

    def is_busy(self) -> bool:
        return bool(self._prefilling or self._prefilled or self.decode.is_busy())

    def prefill_cache_usage(self) -> float | None:
        end = time.monotonic() + FREEING_SECONDS
        while True:
            # vLLM updates its metrics only when a step gives output, so each engine gets a request of its own.
            self.generate([Request([0], 1, role="decode")], None)
            self.generate([Request([0], 1, role="prefill")], None)
            usage: float | None = self.prefill.metrics().get(CACHE_USAGE)
            if not usage or time.monotonic() > end:
                return usage
            time.sleep(0.25)

    def refusal(self, request: Request) -> str | None:
        return self.decode.refusal(request) or self.prefill.refusal(replace(request, new_tokens=1))

    def pool(self, pooling: Pooling) -> list[list[float]]:
        raise CannotExercise("a pooling model does not decode, so it has no use for two roles")

    def sleep(self) -> None:
        raise CannotExercise("an engine whose KV cache is registered with a connector cannot be put to sleep")

    wake = sleep

    def reset_prefix_cache(self) -> None:
        self.prefill.reset_prefix_cache()
        self.decode.reset_prefix_cache()

    def call_workers(self, method: Any, *args: Any) -> list[Any]:
        """Only the decode engine's workers are called."""
        return self.decode.call_workers(method, *args)

    def metrics(self) -> dict[str, float]:
        return self.decode.metrics()

    def in_process(self) -> bool:
        return self.decode.in_process()

    def close(self) -> None:
        self.decode.close()
        self.prefill.close()
        for reservation in self._reserved_ports:
            reservation.close()

    def _send_to_decode(self, flight: _Flight) -> None:
        transfer = {"kv_transfer_params": flight.transfer_params} if flight.transfer_params else {}
        request = replace(flight.request, sampling={**flight.request.sampling, **transfer})
        (request_id,) = self.decode.submit([request], flight.logprobs)
        self._decoding[request_id], flight.since = flight, time.monotonic()

    def _abort_in_decode(self) -> None:
        # Only a server cannot check a request without running it.
        delay = 0 if self.decode.can_check_requests else SERVER_ABORT_SECONDS
        for request_id, flight in list(self._decoding.items()):
            if flight.is_aborted and time.monotonic() - flight.since >= delay:
                self.decode.abort(request_id)
                del self._decoding[request_id]


def _skips_the_prefill_engine(request: Request) -> bool:
    """A prompt's logprobs need its whole prefill. And a transfer serves only one completion of a request."""
    needs_own_prefill = request.sampling.get("prompt_logprobs") is not None or request.sampling.get("n", 1) > 1
    return request.role == "decode" or (needs_own_prefill and not request.role)


def _for_prefill(flight: _Flight) -> Request:
    """The request that has the prefill engine compute the prompt's cache, and hold it for the decode engine."""
    if flight.request.role == "prefill":
        return flight.request
    salt = {name: value for name, value in flight.request.sampling.items() if name == "cache_salt"}
    transfer = {"do_remote_decode": True, "do_remote_prefill": False, "transfer_id": flight.id}
    sampling = {**salt, "logprobs": None, "kv_transfer_params": transfer}
    return replace(flight.request, new_tokens=1, sampling=sampling, stream=False)


def _reserve_a_port() -> socket.socket:
    """While the returned socket is open, Linux gives its port only to a server that asks for that very number.

    A connector listens only once its engine is built. Until then, any other socket could be given a free port.
    """
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(("127.0.0.1", 0))
    return reservation
