"""The graph mode that really ran, from how each step did, and the steps that ran outside their graphs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from pydantic import JsonValue

from harness.child.protocol.engine import DispatchMode, Graphs, Platform, ReadBack, Step, Worker
from harness.run.readback import effective
from harness.run.readback.steps import (
    DISPATCH_MODES,
    KINDS,
    MODES,
    graph_for,
    is_plain_decode,
    is_plain_prefill,
    kind_of,
    ways_of,
)

LINE = "dispatch: "
"""How the fallback of a step begins."""
_HOW: dict[DispatchMode, str] = {"eager": "eagerly", "piecewise": "in piecewise graphs", "full": "in a full graph"}


@dataclass(frozen=True)
class Trace:
    """Steps whose ways are known, with the graphs that they could use."""

    graphs: Graphs
    steps: Sequence[Step]
    in_lockstep: bool = False
    """Of data-parallel ranks, which all run a step in the least way that any needs (vllm/v1/worker/dp_utils.py)."""
    decodes: bool = True
    """False for a pooling model, whose every step is a prefill."""


@dataclass(frozen=True)
class Dispatch:
    mode: JsonValue
    counts: dict[str, dict[DispatchMode, int]] | None
    """For each kind of step, how many ran in each way. None where the ways are not known."""
    missed: tuple[str, ...]
    """Fallback lines."""


def read(read_back: ReadBack, platform: Platform) -> Dispatch:
    # An idle rank has run nothing, and so shows nothing.
    busy = [worker for worker in read_back.workers if worker.activity.steps != []]
    traces = [trace for worker in busy if (trace := _trace(worker, platform))]
    if not traces or len(traces) < len(busy):
        return Dispatch(effective.agreed(_mode_without_steps(worker, platform) for worker in busy), None, ())
    if traces[0].in_lockstep:
        traces = [replace(traces[0], steps=[step for trace in traces for step in trace.steps])]
    # The ranks of one engine take the same steps, so one of them speaks for the counts.
    busiest = max(traces, key=lambda trace: len(trace.steps))
    drafter = max((worker.activity.drafter for worker in busy), key=len)
    missed = dict.fromkeys(line for trace in traces for line in _missed(trace))
    return Dispatch(effective.agreed(map(_mode, traces)), _counts(busiest, drafter), tuple(missed))


def _trace(worker: Worker, platform: Platform) -> Trace | None:
    configuration, steps = worker.configuration, worker.activity.steps
    if configuration is None or steps is None:
        return None
    if worker.activity.replays is None and not _has_no_graphs(worker, platform):
        return None
    in_lockstep = configuration.scalars.get("data_parallel_size", 1) != 1
    return Trace(configuration.graphs, steps, in_lockstep, "pooling" not in configuration.tasks)


def _has_no_graphs(worker: Worker, platform: Platform) -> bool:
    """For a device whose replays cannot be heard."""
    if worker.configuration and worker.configuration.graphs.mode == "NONE":
        return True
    # vLLM's own platforms keep this counter. A vendor's zero may only mean that it does not.
    return platform.in_tree and (worker.counters or {}).get("num_cudagraph_captured") == 0


def _mode_without_steps(worker: Worker, platform: Platform) -> str | None:
    replayed = any((worker.activity.replays or {}).values())
    return "NONE" if _has_no_graphs(worker, platform) and not replayed else None


def _mode(trace: Trace) -> str | None:
    """None if no step put a part of the configured mode to the test."""
    prefills = [step for step in trace.steps if is_plain_prefill(step)]
    decodes = [step for step in trace.steps if not step.prefills] if trace.decodes else prefills
    ran = _best(decodes), _best(prefills)
    if _best(trace.steps) == "eager":
        return "NONE"
    for steps, way, promised in zip((decodes, prefills), ran, ways_of(trace.graphs), strict=True):
        was_due = any(graph_for(step, trace.graphs)[0] == promised for step in steps)
        if _less(way, promised) and not was_due:
            return None
    by_ways = {ways: mode for mode, ways in MODES.items()}
    # Prefills that got more than the decodes fit no mode. The lines of `_missed` then name the decodes.
    mode = by_ways.get(ran) or by_ways[ran[1], ran[1]]
    return mode if mode != "NONE" else None


def short_steps(read_back: ReadBack, platform: Platform) -> list[tuple[Step, DispatchMode]]:
    """Each step that ran in less of a graph than it was due, with that due."""
    return [pair for worker in read_back.workers if (trace := _trace(worker, platform)) for pair in _short(trace)]


def _short(trace: Trace) -> list[tuple[Step, DispatchMode]]:
    due = [(step, graph_for(step, trace.graphs)[0]) for step in trace.steps]
    short = [(step, way) for step, way in due if _less(step.dispatch_mode, way)]
    if trace.in_lockstep:
        # Another rank's prefill rightly keeps a step out of its graph. So only what never got there counts.
        reached = {(is_plain_decode(step), way) for step, way in due if not _less(step.dispatch_mode, way)}
        short = [(step, way) for step, way in short if (is_plain_decode(step), way) not in reached]
    return short


def _missed(trace: Trace) -> list[str]:
    """One line for each way in which kinds of step fell short."""
    short, lines = _short(trace), []
    for ran, way in dict.fromkeys((step.dispatch_mode, way) for step, way in short):
        kinds = {kind_of(step, trace.graphs) for step, its_due in short if (step.dispatch_mode, its_due) == (ran, way)}
        names = ", ".join(kind.replace("_", " ") for kind in KINDS if kind in kinds)
        lines.append(f"{LINE}{names} steps ran {_HOW[ran]}, not {_HOW[way]}")
    return lines


def _counts(trace: Trace, drafter: Sequence[DispatchMode]) -> dict[str, dict[DispatchMode, int]]:
    tally = Counter((kind_of(step, trace.graphs), step.dispatch_mode) for step in trace.steps)
    tally.update(("drafter", way) for way in drafter)
    kinds = [kind for kind in (*KINDS, "drafter") if any(tally[kind, way] for way in DISPATCH_MODES)]
    return {kind: {way: tally[kind, way] for way in reversed(DISPATCH_MODES)} for kind in kinds}


def _best(steps: Iterable[Step]) -> DispatchMode:
    return max((step.dispatch_mode for step in steps), key=DISPATCH_MODES.index, default="eager")


def _less(way: DispatchMode, other: DispatchMode) -> bool:
    return DISPATCH_MODES.index(way) < DISPATCH_MODES.index(other)
