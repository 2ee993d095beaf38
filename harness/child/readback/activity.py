"""Records each step (forward pass) of a vLLM worker: what was in the batch, and which graphs were replayed for it.

Under speculative decoding, the drafter proposes tokens and the target model verifies them. `optional(function, ...)`
returns None if the function raises, because a vendor's worker may lack what is read here.
"""

from __future__ import annotations

import contextlib
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from ..protocol.readback import Activity, DispatchMode, Step
from . import backends, replays, samplers
from .optional import optional
from .requests import RequestTracker, prompt_length


class _ScheduledRequest(NamedTuple):
    """One request in one step."""

    tokens: int
    """How many of its tokens this step computes."""
    prefilling: bool
    cached: int
    """How many of its tokens were in the KV cache before this step."""
    is_new: bool = False


class StepRecorder:
    """Wraps one worker's `execute_model` and its drafter's `propose`, and notes what each call did."""

    def __init__(self) -> None:
        self._can_count_replays = False
        self._steps: list[Step] | None = None
        self._drafter: list[DispatchMode] = []
        self._target_replays = Counter(full=0, piecewise=0)
        self._current_replays: Counter[str] = Counter()
        """The replays of the innermost wrapped call. vLLM 0.11 calls the drafter inside the target model's step."""
        self._prompt_lengths: dict[str, int] = {}
        self._tracker = RequestTracker()
        self._steps_handed_out = 0
        self._samplers: list[str] = []
        """The list of the latest step. vLLM samples either during `execute_model` or in a call after it."""

    def count_replays(self) -> None:
        """Start to count graph replays. Calling it again does no harm."""
        from vllm.platforms import current_platform

        self._can_count_replays = replays.listen(current_platform.device_type, self._on_replay)

    def watch(self, worker: Any) -> None:
        """Start to record the worker's steps. Call it after the engine is built, before the first request."""
        optional(self.count_replays)
        optional(self._watch_steps, worker)
        optional(self._watch_drafter, worker)
        samplers.listen(worker, self._on_sampler)

    def report(self) -> Activity:
        """Return everything that was recorded since `watch` or `forget_steps`."""
        return Activity(self._steps, self._drafter, dict(self._target_replays) if self._can_count_replays else None)

    def new_steps(self) -> list[Step] | None:
        """Return the steps that were recorded since the last call."""
        start, self._steps_handed_out = self._steps_handed_out, len(self._steps or ())
        return None if self._steps is None else self._steps[start:]

    def forget_steps(self) -> None:
        """Empty the lists of steps. The counts of replays go on."""
        self._steps, self._drafter, self._steps_handed_out = self._steps and [], [], 0

    def _on_sampler(self, name: str) -> None:
        if name not in self._samplers:
            self._samplers.append(name)

    def _on_replay(self) -> None:
        # vLLM's forward context names the mode of a piecewise replay. Model runner V2 sets none for a full graph.
        context = getattr(sys.modules.get("vllm.forward_context"), "_forward_context", None)
        mode = getattr(getattr(context, "cudagraph_runtime_mode", None), "name", None)
        self._current_replays["piecewise" if mode == "PIECEWISE" else "full"] += 1

    @contextlib.contextmanager
    def _count_replays_within(self) -> Iterator[Counter[str]]:
        outer, self._current_replays = self._current_replays, Counter()
        try:
            yield self._current_replays
        finally:
            self._current_replays = outer

    def _watch_steps(self, worker: Any) -> None:
        """Wrap the worker's `execute_model`, and not the model runner's, which also runs idle ranks' dummy batches."""
        execute = worker.execute_model
        speculative = worker.vllm_config.speculative_config
        decode_tokens = 1 + (speculative.num_speculative_tokens if speculative else 0)

        def recording(scheduler_output: Any, *args: Any, **kwargs: Any) -> Any:
            requests = optional(self._requests_of, scheduler_output)
            seen = optional(self._tracker.follow, scheduler_output)
            self._samplers = []
            with self._count_replays_within() as replayed:
                output = execute(scheduler_output, *args, **kwargs)
            self._target_replays.update(replayed)
            if requests is None:
                # One unreadable step makes the whole record unknown, since that step could be the one that ran eagerly.
                self._steps = None
            elif requests and self._steps is not None:
                step = _step(requests, decode_tokens, _dispatch_mode(replayed))
                self._steps.append(replace(step, requests_seen=seen, samplers=self._samplers))
            return output

        worker.execute_model = recording
        self._steps = []

    def _watch_drafter(self, worker: Any) -> None:
        drafter = backends.drafter_of(worker)
        propose = drafter.propose

        def recording(*args: Any, **kwargs: Any) -> Any:
            with self._count_replays_within() as replayed:
                drafts = propose(*args, **kwargs)
            if not kwargs.get("dummy_run"):
                self._drafter.append(_dispatch_mode(replayed))
            return drafts

        drafter.propose = recording

    def _requests_of(self, scheduled: Any) -> list[_ScheduledRequest]:
        for finished in getattr(scheduled, "finished_req_ids", ()):
            self._prompt_lengths.pop(finished, None)
        cached_reqs = scheduled.scheduled_cached_reqs
        cached = dict(zip(cached_reqs.req_ids, cached_reqs.num_computed_tokens))
        for new in scheduled.scheduled_new_reqs:
            cached[new.req_id] = new.num_computed_tokens
            self._prompt_lengths[new.req_id] = prompt_length(new)
        requests, new_ids = [], {new.req_id for new in scheduled.scheduled_new_reqs}
        for request, tokens in scheduled.num_scheduled_tokens.items():
            drafts = len(scheduled.scheduled_spec_decode_tokens.get(request, ()))
            # A preempted request recomputes its own output, several tokens at a time. That is a prefill too.
            prefilling = cached[request] < self._prompt_lengths[request] or tokens - drafts > 1
            requests.append(_ScheduledRequest(tokens, prefilling, cached[request], request in new_ids))
        return requests


def _dispatch_mode(replayed: Counter[str]) -> DispatchMode:
    if replayed["piecewise"]:
        return "piecewise"
    return "full" if replayed["full"] else "eager"


def _step(requests: list[_ScheduledRequest], decode_tokens: int, dispatch_mode: DispatchMode) -> Step:
    return Step(
        requests=len(requests),
        tokens=sum(each.tokens for each in requests),
        prefills=sum(each.prefilling for each in requests),
        later_chunks=sum(each.prefilling and each.cached > 0 for each in requests),
        uniform=all(each.tokens == decode_tokens for each in requests),
        dispatch_mode=dispatch_mode,
        prefill_tokens=sum(each.tokens for each in requests if each.prefilling),
        spared_tokens=sum(each.cached for each in requests if each.is_new),
        context=max(each.cached + each.tokens for each in requests),
    )
