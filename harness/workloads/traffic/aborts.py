"""Aborts requests while they are queued, in their prefill and in their decode, beside requests that must stay right.

Each function is one attempt at some states. It returns those that the workers did not see, with the reason. Later
attempts send more and wait longer, because an engine in another process does not keep to the steps of a trace.
`sender.request(m, n)` has m prompt tokens and n new tokens.
"""

from __future__ import annotations

from dataclasses import replace

from .sender import Sender, seen_in, timed

# The names of the steps of the workload.
EARLY_ABORTS = "aborts before the first token"
DECODE_ABORT = "aborted in decode"

ENDLESS = 512
"""A request with so many new tokens is still running when its abort comes, even on a fast engine."""


def abort_early(sender: Sender, attempt: int) -> dict[str, str]:
    """Abort a line of long prompts. The first is in its prefill, and the last is still queued."""
    sizes = sender.sizes
    # In a very small engine this request would keep the others waiting, so only the first attempt has it.
    bystanders = [] if attempt else [sender.short_request(1, 6 * sizes.decode_tokens)]
    length = min(sizes.step_tokens * 4**attempt + 1, sizes.longest - 2)
    count = min((sizes.step_tokens // length + 2) * 4**attempt, 4 * sizes.batch + 2)
    line = timed([sender.request(length, 2) for _ in range(count)], arrives=1, abort_after=max(attempt, 1))
    # This one is aborted as soon as it is sent, before the engine can have run it.
    unwanted = timed([sender.short_request(2, ENDLESS)], arrives=1, abort_after=0)
    # These get the rows of the batch that were left, and the first also the blocks that were written before the abort.
    heirs = [replace(line[0], abort_after=None), sender.short_request(3, 3)]
    sender.send(EARLY_ABORTS, [*bystanders, *line, *unwanted, *timed(heirs, arrives=1 + max(attempt, 1))])
    splits = sizes.configuration.enable_chunked_prefill and sizes.most_prompt_tokens() > sizes.step_tokens
    return _missed(sender, "queued", *["in prefill"] * splits)


def abort_in_decode(sender: Sender, attempt: int) -> dict[str, str]:
    """The aborted request is the batch's first, so vLLM moves another request into its row."""
    wait = 3 * 4**attempt
    aborted = timed([sender.short_request(0, ENDLESS)], abort_after=wait)
    bystanders = [sender.short_request(number, (wait + 3) * sender.sizes.decode_tokens) for number in (1, 2)]
    sender.send(DECODE_ABORT, [*aborted, *bystanders, *timed([sender.short_request(3, 2)], arrives=wait + 1)])
    # In a context of a few tokens, a request ends before it can be aborted.
    return _missed(sender, "in decode") if aborted[0].new_tokens > 4 * sender.sizes.decode_tokens else {}


def _missed(sender: Sender, *places: str) -> dict[str, str]:
    seen = {place for each in seen_in(sender.steps) for place in each.aborted}
    return {f"aborted {place}": "the workers saw no such abort" for place in places if place not in seen}
