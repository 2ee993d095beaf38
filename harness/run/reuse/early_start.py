"""Starts a case's child process before its cards are locked, and lets it run until it is ready to build the engine.

The child imports vLLM and resolves the configuration while another engine has the units. It must take none of their
memory, because that could make the other engine fail or be reported as its leak. So a child starts early only after
one with the same environment has been seen to take none up to that point.

An early child that fails in any way is thrown away, and the case starts again once it has its units. The busy device
may have been the cause.

A case is one test: one combination of a matrix's values. A unit is one card or chip that a case can have to itself. A
lease is a lock on it. A job is the task of one child process, and a reservation has its environment and its leases.
"""

from __future__ import annotations

import contextlib
import socket
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from harness.child.fingerprint import digest
from harness.child.protocol.common import Phase
from harness.child.protocol.engine import EngineJob, ResolvedConfig
from harness.child.protocol.wire import Message
from harness.judging.failure import NoVerdict
from harness.results.record import FORK
from harness.run.context import Context
from harness.run.process.child import Child, Expired
from harness.run.process.clock import Clock
from harness.run.process.log import Log
from harness.run.process.messages import MalformedChildData
from harness.run.reserving.reservation import Reservation, predicted_reservation

PHASE = "prepare"
"""The phase that a case is in while its early child imports and configures."""


@dataclass(frozen=True)
class _Waiting:
    """A child that waits for the permission to build."""

    child: Child
    started_with: str
    """A digest of the job, the environment, and whether the child could be forked."""
    lease_socket: socket.socket
    """The process that watches the child has the other end. A lock's descriptor that is sent here stays open until
    that process has exited, even if pytest is killed."""


class EarlyStarts:
    def __init__(self, start: Callable[[Context, Reservation, EngineJob], Child]) -> None:
        """`start` starts a child process."""
        self._start = start
        self._is_harmless: dict[str, bool] = {}
        """For each environment's digest, whether a child gets to its configuration without using the device."""
        self._waiting: dict[str, _Waiting] = {}
        """The key is the name of the child's case."""

    def learn(self, context: Context, reservation: Reservation, resolved: ResolvedConfig) -> None:
        """Note whether a child that has its units, and has just resolved its configuration, has begun to use them."""
        key = digest(reservation.env)
        if reservation.units and key not in self._is_harmless:
            gate = context.plan.hardware.gate
            self._is_harmless[key] = not resolved.has_started_runtime and gate.memory_is_unchanged(reservation.units)

    @contextlib.contextmanager
    def started(self, context: Context, job: EngineJob) -> Iterator[None]:
        """Start `job` if that is safe. Within the block `take` can return its child, and afterwards it is killed."""
        with contextlib.ExitStack() as stack:
            reservation = predicted_reservation(context.plan)
            if reservation and (not reservation.units or self._is_harmless.get(digest(reservation.env))):
                stack.callback(self._waiting.pop, context.plan.case.name, None)
                with contextlib.suppress(NoVerdict, MalformedChildData):  # The usual start will report it.
                    self._prepare(context, reservation, job, stack)
            yield

    def take(self, context: Context, reservation: Reservation, job: EngineJob) -> Child | None:
        """Return the case's early child, if it is alive and still has the right job and environment."""
        waiting = self._waiting.pop(context.plan.case.name, None)
        if waiting is None:
            return None
        child = waiting.child
        if waiting.started_with != _start_key(context, reservation, job) or child.has_ended():
            child.close()
            return None
        if reservation.locks:
            socket.send_fds(waiting.lease_socket, [b"."], reservation.locks)
        context.log.feed(child.log.text().encode())
        child.log = context.log
        return child

    def _prepare(self, context: Context, reservation: Reservation, job: EngineJob, stack: contextlib.ExitStack) -> None:
        ours, theirs = socket.socketpair()
        stack.enter_context(ours)
        with theirs:
            try:
                context.host_lock.acquire_shared()  # This waits while another process measures an engine's speed.
                context.clock.enter(PHASE, context.plan.settings.timeouts.build)
                with_socket = replace(reservation, locks=(theirs.fileno(),))
                child = self._start(replace(context, log=Log()), with_socket, replace(job, starts_early=True))
                stack.enter_context(child)
                is_ready = _run_until_configured(child, context.clock)
            finally:
                context.host_lock.release()
        if is_ready:
            self._waiting[context.plan.case.name] = _Waiting(child, _start_key(context, reservation, job), ours)
        else:
            child.close()


def _start_key(context: Context, reservation: Reservation, job: EngineJob) -> str:
    return digest([job, reservation.env, FORK in context.shortcuts])


def _run_until_configured(child: Child, clock: Clock) -> bool:
    """Return whether the child got as far as its configuration. Its messages are put back, to be read as usual."""
    messages: list[Message] = []
    phase, began = "import", time.monotonic()
    with contextlib.suppress(Expired):
        while message := child.next(clock):
            messages.append(message)
            if isinstance(message, Phase | ResolvedConfig):
                child.early_seconds[phase] = child.early_seconds.get(phase, 0) + time.monotonic() - began
                phase, began = message.name if isinstance(message, Phase) else "", time.monotonic()
            if isinstance(message, ResolvedConfig):
                child.put_back(messages)
                return True
    return False
