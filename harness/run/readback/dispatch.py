"""Works out which graph mode really ran, and which engine steps did not run in their graphs.

A configuration can name a graph mode while every step runs eagerly. So the mode is derived from the dispatch mode that
the workers recorded for each step: eager, piecewise or full.

A step is one forward pass. It misses its graph if it runs in a lower dispatch mode than it should, where eager is the
lowest. A fallback line reports that vLLM ran something other than what was requested. The read-back is what vLLM's
workers report about what really ran. A plain decode or prefill is a step that both of vLLM's model runners treat as
one.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from pydantic import JsonValue

from harness.child.protocol.engine import Graphs, Platform
from harness.child.protocol.readback import DispatchMode, ReadBack, Step, Worker
from harness.run.readback import effective
from harness.run.readback.steps import (
    DISPATCH_MODES,
    KINDS,
    MODES,
    dispatch_modes_of,
    graph_for,
    is_plain_decode,
    is_plain_prefill,
    step_kind,
)

LINE = "dispatch: "
"""The start of each fallback line about steps that missed their graphs."""
EAGER_DRAFTER = "drafter: the target model ran in graphs, and the draft model ran eagerly at every step"
_HOW: dict[DispatchMode, str] = {"eager": "eagerly", "piecewise": "in piecewise graphs", "full": "in a full graph"}


@dataclass(frozen=True)
class RecordedSteps:
    """A worker's steps, whose dispatch modes are known, and the graphs that it was configured with."""

    graphs: Graphs
    steps: Sequence[Step]
    in_lockstep: bool = False
    """True for data-parallel ranks. All take the lowest dispatch mode that any needs (vllm/v1/worker/dp_utils.py)."""
    decodes: bool = True
    """False for a pooling model, whose every step is a prefill."""


@dataclass(frozen=True)
class Dispatch:
    """How the steps of a whole engine ran."""

    mode: JsonValue
    """The graph mode that fits the steps, such as `FULL_DECODE_ONLY`. None if they do not show it."""
    counts: dict[str, dict[DispatchMode, int]] | None
    """For each kind of step, how many ran in each dispatch mode. None if that could not be recorded."""
    missed: tuple[str, ...]
    """A fallback line for each set of steps that missed their graphs."""


def read(read_back: ReadBack, platform: Platform) -> Dispatch:
    """Sum up the steps of all workers."""
    # An idle data-parallel rank has run no step, so it says nothing about the mode.
    busy = [worker for worker in read_back.workers if worker.activity.steps != []]
    recordings = [recorded for worker in busy if (recorded := _recorded_steps(worker, platform))]
    if not recordings or len(recordings) < len(busy):
        return Dispatch(effective.agreed(_mode_without_steps(worker, platform) for worker in busy), None, ())
    if recordings[0].in_lockstep:
        recordings = [replace(recordings[0], steps=[step for recorded in recordings for step in recorded.steps])]
    # The ranks of one engine take the same steps, so the counts are those of a single rank.
    busiest = max(recordings, key=lambda recorded: len(recorded.steps))
    # These are the dispatch modes of the calls of the draft model, in speculative decoding.
    drafter = max((worker.activity.drafter for worker in busy), key=len)
    missed = dict.fromkeys(line for recorded in recordings for line in _missed(recorded))
    return Dispatch(effective.agreed(map(_graph_mode, recordings)), _counts(busiest, drafter), tuple(missed))


def _recorded_steps(worker: Worker, platform: Platform) -> RecordedSteps | None:
    """Return None if the worker's steps or their dispatch modes are unknown."""
    configuration, steps = worker.configuration, worker.activity.steps
    if configuration is None or steps is None:
        return None
    if worker.activity.replays is None and not _has_no_graphs(worker, platform):
        return None
    in_lockstep = configuration.scalars.get("data_parallel_size", 1) != 1
    return RecordedSteps(configuration.graphs, steps, in_lockstep, "pooling" not in configuration.tasks)


def _has_no_graphs(worker: Worker, platform: Platform) -> bool:
    """Whether the worker is known to have no graphs. Its steps are then eager, even if replays cannot be counted."""
    if worker.configuration and worker.configuration.graphs.mode == "NONE":
        return True
    # vLLM's own platforms keep this counter. A vendor's platform may capture graphs and leave it at zero.
    return platform.in_tree and (worker.counters or {}).get("num_cudagraph_captured") == 0


def _mode_without_steps(worker: Worker, platform: Platform) -> str | None:
    replayed = any((worker.activity.replays or {}).values())
    return "NONE" if _has_no_graphs(worker, platform) and not replayed else None


def _graph_mode(recorded: RecordedSteps) -> str | None:
    """Return the graph mode that fits the steps, or None if none fits or a part of the configured one is untested."""
    prefills = [step for step in recorded.steps if is_plain_prefill(step)]
    decodes = [step for step in recorded.steps if not step.prefills] if recorded.decodes else prefills
    ran = _highest(decodes), _highest(prefills)
    if _highest(recorded.steps) == "eager":
        return "NONE"
    for steps, highest, promised in zip((decodes, prefills), ran, dispatch_modes_of(recorded.graphs), strict=True):
        was_tested = any(graph_for(step, recorded.graphs)[0] == promised for step in steps)
        if _is_lower(highest, promised) and not was_tested:
            return None
    # Some pairs fit no graph mode, such as piecewise decodes with eager prefills. `_missed` then names the steps.
    return next((mode for mode, pair in MODES.items() if pair == ran and mode != "NONE"), None)


def has_an_eager_drafter(read_back: ReadBack) -> bool:
    """Whether a draft model never replayed a graph. A drafter without attention layers, such as n-gram, has none."""
    drafting = [worker for worker in read_back.workers if worker.drafter_backends]
    return {mode for worker in drafting for mode in worker.activity.drafter} == {"eager"}


def short_steps(read_back: ReadBack, platform: Platform) -> list[tuple[Step, DispatchMode]]:
    """Return each step that ran in a lower dispatch mode than it should have, with the mode that was right."""
    return [
        pair
        for worker in read_back.workers
        if (recorded := _recorded_steps(worker, platform))
        for pair in _below_their_graphs(recorded)
    ]


def _below_their_graphs(recorded: RecordedSteps) -> list[tuple[Step, DispatchMode]]:
    assigned = [(step, graph_for(step, recorded.graphs)[0]) for step in recorded.steps]
    too_low = [(step, mode) for step, mode in assigned if _is_lower(step.dispatch_mode, mode)]
    if recorded.in_lockstep:
        # A prefill on another rank rightly keeps a step out of its graph. So report only the graphs that no step used.
        reached = {(is_plain_decode(step), mode) for step, mode in assigned if not _is_lower(step.dispatch_mode, mode)}
        too_low = [(step, mode) for step, mode in too_low if (is_plain_decode(step), mode) not in reached]
    return too_low


def _missed(recorded: RecordedSteps) -> list[str]:
    """Return one fallback line for each pair of actual and expected dispatch mode, naming the kinds of step."""
    too_low, lines = _below_their_graphs(recorded), []
    for ran, mode in dict.fromkeys((step.dispatch_mode, mode) for step, mode in too_low):
        kinds = {
            step_kind(step, recorded.graphs)
            for step, its_mode in too_low
            if (step.dispatch_mode, its_mode) == (ran, mode)
        }
        names = ", ".join(kind.replace("_", " ") for kind in KINDS if kind in kinds)
        lines.append(f"{LINE}{names} steps ran {_HOW[ran]}, not {_HOW[mode]}")
    return lines


def _counts(recorded: RecordedSteps, drafter: Sequence[DispatchMode]) -> dict[str, dict[DispatchMode, int]]:
    tally = Counter((step_kind(step, recorded.graphs), step.dispatch_mode) for step in recorded.steps)
    tally.update(("drafter", mode) for mode in drafter)
    kinds = [kind for kind in (*KINDS, "drafter") if any(tally[kind, mode] for mode in DISPATCH_MODES)]
    return {kind: {mode: tally[kind, mode] for mode in reversed(DISPATCH_MODES)} for kind in kinds}


def _highest(steps: Iterable[Step]) -> DispatchMode:
    return max((step.dispatch_mode for step in steps), key=DISPATCH_MODES.index, default="eager")


def _is_lower(mode: DispatchMode, other: DispatchMode) -> bool:
    return DISPATCH_MODES.index(mode) < DISPATCH_MODES.index(other)
