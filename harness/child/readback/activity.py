"""Records each step of a worker: what was in the batch, and which graphs were replayed for it."""

from __future__ import annotations

import contextlib
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..protocol.engine import Activity, DispatchMode, Step
from . import backends, replays
from .optional import optional


class _Row(NamedTuple):
    """One request in one step."""

    tokens: int
    prefilling: bool
    cached: int


class Recorder:
    def __init__(self) -> None:
        self._hears_replays = False
        self._steps: list[Step] | None = None
        self._drafter: list[DispatchMode] = []
        self._target_replays = Counter(full=0, piecewise=0)
        self._open_replays: Counter[str] = Counter()
        """Those of the innermost call that is being watched. vLLM 0.11 drafts inside the target's step."""
        self._prompt_lengths: dict[str, int] = {}

    def listen(self) -> None:
        from vllm.platforms import current_platform

        self._hears_replays = replays.listen(current_platform.device_type, self._on_replay)

    def watch(self, worker: Any) -> None:
        """Runs between the build and the first request."""
        optional(self.listen)
        optional(self._watch_steps, worker)
        optional(self._watch_drafter, worker)

    def report(self) -> Activity:
        return Activity(self._steps, self._drafter, dict(self._target_replays) if self._hears_replays else None)

    def _on_replay(self) -> None:
        # The V2 runner replays a full graph with no forward context at all.
        context = getattr(sys.modules.get("vllm.forward_context"), "_forward_context", None)
        mode = getattr(getattr(context, "cudagraph_runtime_mode", None), "name", None)
        self._open_replays["piecewise" if mode == "PIECEWISE" else "full"] += 1

    @contextlib.contextmanager
    def _own_replays(self) -> Iterator[Counter[str]]:
        outer, self._open_replays = self._open_replays, Counter()
        try:
            yield self._open_replays
        finally:
            self._open_replays = outer

    def _watch_steps(self, worker: Any) -> None:
        """The worker's method, and not the runner's: an idle rank's dummy batches go only through the runner's."""
        execute = worker.execute_model
        speculative = worker.vllm_config.speculative_config
        decode_tokens = 1 + (speculative.num_speculative_tokens if speculative else 0)

        def watched(scheduler_output: Any, *args: Any, **kwargs: Any) -> Any:
            rows = optional(self._rows, scheduler_output)
            with self._own_replays() as replayed:
                output = execute(scheduler_output, *args, **kwargs)
            self._target_replays.update(replayed)
            if rows is None:  # Steps that are missing could be the eager ones.
                self._steps = None
            elif rows and self._steps is not None:
                self._steps.append(_step(rows, decode_tokens, _way(replayed)))
            return output

        worker.execute_model = watched
        self._steps = []

    def _watch_drafter(self, worker: Any) -> None:
        drafter = backends.drafter_of(worker)
        propose = drafter.propose

        def watched(*args: Any, **kwargs: Any) -> Any:
            with self._own_replays() as replayed:
                drafts = propose(*args, **kwargs)
            if not kwargs.get("dummy_run"):
                self._drafter.append(_way(replayed))
            return drafts

        drafter.propose = watched

    def _rows(self, scheduled: Any) -> list[_Row]:
        running = scheduled.scheduled_cached_reqs
        cached = dict(zip(running.req_ids, running.num_computed_tokens))
        for new in scheduled.scheduled_new_reqs:
            cached[new.req_id] = new.num_computed_tokens
            self._prompt_lengths[new.req_id] = len(new.prompt_token_ids or ())
        rows = []
        for request, tokens in scheduled.num_scheduled_tokens.items():
            drafts = len(scheduled.scheduled_spec_decode_tokens.get(request, ()))
            # A request that was preempted reads its own output again, as a prefill.
            prefilling = cached[request] < self._prompt_lengths[request] or tokens - drafts > 1
            rows.append(_Row(tokens, prefilling, cached[request]))
        return rows


def _way(replayed: Counter[str]) -> DispatchMode:
    if replayed["piecewise"]:
        return "piecewise"
    return "full" if replayed["full"] else "eager"


def _step(rows: list[_Row], decode_tokens: int, way: DispatchMode) -> Step:
    return Step(
        requests=len(rows),
        tokens=sum(row.tokens for row in rows),
        prefills=sum(row.prefilling for row in rows),
        later_chunks=sum(row.prefilling and row.cached > 0 for row in rows),
        uniform=all(row.tokens == decode_tokens for row in rows),
        dispatch_mode=way,
    )
