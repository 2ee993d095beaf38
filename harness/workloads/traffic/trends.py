"""Judges a soak: no request may starve, memory must not keep growing, and the rate must not keep falling.

A soak runs the workload again and again with new seeds, and takes a reading after each round. An engine fills its
caches at first, and a host has slow moments. So the first quarter of the time is left out, and the rest is cut into
three periods. A trend counts only if the best reading of each period is worse than that of the period before.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Sequence

from harness import Findings, Transcript, Trial

from .soak import LEAST_BATCH, STREAM, Reading

MIB = 2**20
WARM_UP_SHARE = 0.25
PERIODS = 3
MIN_GROWTH = 64 * MIB
"""A leak adds at least this much in each period."""
RUNAWAY_GROWTH = 1024 * MIB
"""With so much growth in each period, the soak ends at once, before the leak fills the machine."""
LEVELLING_OFF = 0.5
"""A cache that is still filling grows ever more slowly. A leak keeps at least this share of its growth per request."""
MIN_SLOWDOWN, MIN_TOTAL_SLOWDOWN = 1.1, 1.5
"""A falling rate falls by at least these factors: from each period to the next, and from the first to the last."""
MOST_BATCHES_AHEAD = 6
"""A request starves if so many full batches of equal requests arrive after it and finish before it."""


def judge_starvation(transcript: Transcript, trial: Trial) -> Findings:
    for stream in transcript.of_step(STREAM).batches:
        limit = MOST_BATCHES_AHEAD * max(trial.configuration.max_num_seqs, LEAST_BATCH)
        finished_arrivals: list[int] = []
        # Among requests that finish in the same step, the earlier arrival comes first, and so is not overtaken.
        for _, arrives in sorted(zip(stream.ends, (each.arrives for each in stream.requests))):
            overtaken_by = len(finished_arrivals) - bisect.bisect_right(finished_arrivals, arrives)
            if overtaken_by > limit:
                message = (
                    f"a request waited while {overtaken_by:,} that came later finished, and the limit is {limit:,}"
                )
                return Findings.wrong_output(message, STREAM, type="Starvation", judge=judge_starvation)
            bisect.insort(finished_arrivals, arrives)
    return Findings()


def judge_trends(readings: Sequence[Reading], duration: float) -> Findings:
    last, periods = readings[-1], _periods(readings)
    summary = {"seconds": round(last["seconds"]), "rounds": last["rounds"], "requests": last["requests"]}
    if not all(periods):
        reason = f"{last['rounds']} rounds are too few to show a trend; raise workload.duration"
        return Findings(evidence={"soak": summary}, steps_not_run={"soak": reason})
    is_over, findings = last["seconds"] >= duration, Findings()
    for place in ("host", "device"):
        name = f"{place}_bytes"
        if any(each[name] is None for each in readings):
            continue
        lowest = [min(period, key=lambda reading: reading[name]) for period in periods]
        summary[name] = [each[name] for each in lowest]
        rises = [(b[name] - a[name], b["requests"] - a["requests"]) for a, b in zip(lowest, lowest[1:])]
        first_pace, last_pace = (grown / requests for grown, requests in rises)
        is_large = min(grown for grown, _ in rises) >= (MIN_GROWTH if is_over else RUNAWAY_GROWTH)
        if is_large and last_pace >= LEVELLING_OFF * first_pace:
            grown, requests = (lowest[-1][key] - lowest[0][key] for key in (name, "requests"))
            each_request = f"{grown / requests / 1024:,.1f} KiB for each of {requests:,} requests"
            findings |= Findings(leak=f"{place} memory grew by {grown / MIB:,.0f} MiB during the soak: {each_request}")
    rates = [max(each["requests_per_second"] for each in period) for period in periods]
    speeds = [max(each["host_speed"] for each in period) for period in periods]
    summary["requests_per_second"] = [round(rate, 1) for rate in rates]
    # The engine is not blamed for as much as the host itself has slowed down.
    falls = [rates[n] / rates[n + 1] / max(speeds[n] / speeds[n + 1], 1) for n in range(PERIODS - 1)]
    if is_over and min(falls) >= MIN_SLOWDOWN and math.prod(falls) >= MIN_TOTAL_SLOWDOWN:
        message = f"the rate fell from {rates[0]:,.1f} to {rates[-1]:,.1f} requests a second during the soak"
        findings |= Findings.wrong_output(message, type="FallingRate")
    return findings | Findings(evidence={"soak": summary})


def _periods(readings: Sequence[Reading]) -> list[list[Reading]]:
    periods: list[list[Reading]] = [[] for _ in range(PERIODS)]
    for reading in readings:
        share = (reading["seconds"] / readings[-1]["seconds"] - WARM_UP_SHARE) / (1 - WARM_UP_SHARE)
        if share >= 0:
            periods[min(int(share * PERIODS), PERIODS - 1)].append(reading)
    return periods
