"""Follows each request through the messages that vLLM's scheduler sends to a worker.

The scheduler does not say why a request has ended. But one that ignores the end-of-sequence token and has no other way
to stop must run to its full length. If it ends earlier, it was aborted.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..protocol.readback import RequestsSeen


@dataclass
class _Tracked:
    kind: str
    prompt_tokens: int
    tokens_to_compute: int | None
    """How many tokens go through the model if the request is not aborted. None if it may stop earlier by itself."""
    hit_the_cache: bool
    computed: int = 0


class RequestTracker:
    def __init__(self) -> None:
        self._live: dict[str, _Tracked] = {}
        self._aborted: list[str] = []

    def follow(self, scheduled: Any) -> RequestsSeen | None:
        """Take in one `SchedulerOutput`. Returns None if it has no request, and so leads to no forward pass."""
        self._aborted += filter(None, map(self._where_aborted, scheduled.finished_req_ids))
        if not scheduled.num_scheduled_tokens:
            return None
        new, running = scheduled.scheduled_new_reqs, scheduled.scheduled_cached_reqs
        # vLLM 0.11 has a flag for each resumed request, and later releases a set. Model runner V2 gets it as a new one.
        resumed = sum(getattr(running, "resumed_from_preemption", None) or ())
        resumed = len(getattr(running, "resumed_req_ids", ())) or resumed
        resumed += sum(each.req_id in self._live for each in new)
        self._live.update({each.req_id: _tracked(each) for each in new if each.req_id not in self._live})
        starts = dict(zip(running.req_ids, running.num_computed_tokens))
        starts.update({each.req_id: each.num_computed_tokens for each in new})
        for request_id, tokens in scheduled.num_scheduled_tokens.items():
            self._live[request_id].computed = starts[request_id] + tokens

        tables = [*(each.block_ids for each in new), *running.new_block_ids]
        # A table has a list of blocks for each group of layers. The id 0 stands for no block.
        blocks = [block for table in tables for group in table or () for block in group if block]
        batch = [self._live[request_id] for request_id in scheduled.num_scheduled_tokens]
        aborted, self._aborted = self._aborted, []
        return RequestsSeen(
            kinds=sorted({each.kind for each in batch}),
            prefix_hits=sum(each.hit_the_cache for each in batch),
            resumed=resumed,
            aborted=aborted,
            new_blocks=len(blocks),
            highest_block=max(blocks, default=0),
        )

    def _where_aborted(self, request_id: str) -> str | None:
        """Forget a request that has ended. Returns None if it was not aborted."""
        request = self._live.pop(request_id, None)
        if request is None:
            return "queued"
        if request.computed < request.prompt_tokens:
            return "in prefill"
        return "in decode" if request.computed < (request.tokens_to_compute or 0) else None


def prompt_length(new: Any) -> int:
    """The length of a new request's prompt, which is either token ids or embeddings."""
    return len(new.prompt_embeds if new.prompt_token_ids is None else new.prompt_token_ids)


def _tracked(new: Any) -> _Tracked:
    params, prompt = new.sampling_params, prompt_length(new)
    if params is None:
        return _Tracked("pooling", prompt, None, new.num_computed_tokens > 0)
    has_grammar = getattr(params, "structured_outputs", None) is not None
    may_stop = has_grammar or params.stop or params.stop_token_ids or not params.ignore_eos
    kinds = {
        "adapter": new.lora_request is not None,
        "grammar": has_grammar,
        "masked": bool(params.allowed_token_ids),
        "greedy": not params.temperature,
        "seeded": params.seed is not None,
    }
    kind = next((name for name, applies in kinds.items() if applies), "unseeded")
    kind += "" if params.logprobs is None else " with logprobs"
    # The last token is sampled, and never goes through the model.
    return _Tracked(kind, prompt, None if may_stop else prompt + params.max_tokens - 1, new.num_computed_tokens > 0)
