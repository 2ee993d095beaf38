"""Plays a trace: requests that arrive, overlap, finish and are aborted between the steps of an engine.

A request's `arrives`, `abort_after` and `preempt_after` count calls of the driver's `step`. With the engine in this
process, each call is one forward pass, and a trace repeats exactly. An engine in another process does not wait.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..exceptions import EngineStalled, UnreadableVllm
from ..protocol.requests import Output, Request
from ..readback.optional import optional
from .progress import ProgressWatch
from .protocol import Driver


def play_trace(driver: Driver, requests: Sequence[Request], logprobs: int | None) -> tuple[list[Output], list[int]]:
    """Returns the outputs in the requests' order, and the step at which each came. A lost request has neither."""
    unsent = sorted(range(len(requests)), key=lambda number: requests[number].arrives)
    live: dict[str, int] = {}
    ended: dict[int, tuple[Output, int]] = {}
    watch = ProgressWatch(driver.metrics, lambda: optional(driver.call_workers, "check_health"))
    now = 0
    while unsent or driver.is_busy():
        if not driver.is_busy():  # An idle engine takes no steps.
            now = max(now, requests[unsent[0]].arrives)
        if due := [number for number in unsent if requests[number].arrives <= now]:
            live.update(zip(driver.submit([requests[number] for number in due], logprobs), due))
            del unsent[: len(due)]
        for request_id, number in list(live.items()):
            request = requests[number]
            if now - request.arrives == request.preempt_after:
                driver.preempt_running()
            if now - request.arrives == request.abort_after:
                driver.abort(request_id)
                ended[live.pop(request_id)] = Output(request.prompt, None, []), now
        for request_id, output in driver.step().items() if driver.is_busy() else ():
            if request_id not in live:
                raise UnreadableVllm(f"it gave output under the id {request_id!r}, which no running request has")
            ended[live.pop(request_id)] = output, now
        if watch.is_stalled():
            raise EngineStalled(f"the engine takes steps and runs nothing, while {len(live)} requests wait")
        now += 1
    return [ended[number][0] for number in sorted(ended)], [ended[number][1] for number in sorted(ended)]
