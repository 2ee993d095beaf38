"""The part of a soak that each round adds: a steady stream of equal requests, and a reading of the engine's health.

A soak runs the workload again and again with new seeds. The readings go from round to round in the options, and
`trends.py` judges them. An engine step is one forward pass.
"""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any

from .sender import Sender

STREAM = "steady stream"
READINGS = "soak_readings"
"""The key of the readings in the transcript's `evidence`."""
STREAM_BATCHES = 14
"""The stream has this many times the requests of a full batch. Two batches come at once, so that some must wait."""
LEAST_BATCH = 8
MOST_READINGS = 400
CALIBRATION_LOOPS = 300_000

Reading = dict[str, Any]


def finish_round(sender: Sender, earlier: list[Reading], started: float) -> list[Reading]:
    """Returns the readings with this round's added. `started` is when the round began, by `time.time`."""
    engine, batch = sender.engine, max(sender.sizes.batch, LEAST_BATCH)
    # A request runs for two engine steps, so half a batch in each step keeps the queue as long as it is.
    requests = [
        replace(sender.short_request(number, 2), arrives=max(number - 2 * batch, 0) * 2 // batch)
        for number in range(STREAM_BATCHES * batch)
    ]
    stream = engine.play(STREAM, requests)
    last = earlier[-1] if earlier else {"started": started, "rounds": 0, "requests": 0}
    reading = {
        "started": last["started"],
        "seconds": time.time() - last["started"],
        "rounds": last["rounds"] + 1,
        "requests": last["requests"] + sum(len(each.requests) for each in engine.transcript.batches),
        "requests_per_second": len(requests) / stream.seconds,
        "host_speed": _host_speed(),
        "host_bytes": engine.host_bytes(),
        "device_bytes": engine.device_bytes(),
    }
    # The readings must not grow without end either.
    return [*(earlier if len(earlier) < MOST_READINGS else earlier[::2]), reading]


def _host_speed() -> float:
    """How often in a second this host runs a fixed loop. Another program that takes its cores lowers that too."""
    start = time.perf_counter()
    for _ in range(CALIBRATION_LOOPS):
        pass
    return 1 / (time.perf_counter() - start)
