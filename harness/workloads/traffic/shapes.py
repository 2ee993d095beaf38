"""Drives the engine to its longest context, its largest batch and its fullest step.

It also tests both sides of each edge, which is a graph size, a block size or a power of two. A state is a condition to
reach, such as a full batch. Each public function tries once to reach some states, and returns those that the workers
did not see, with the reason. Later attempts send more, because an engine in another process may not get each request at
the planned engine step.
`sender.request(m, n)` has m prompt tokens and n new tokens.
"""

from __future__ import annotations

from dataclasses import replace

from harness import Request, RequestRefused

from .sender import Sender, TooSlow, seen_in
from .sizes import both_sides, divide_up, powers_of_two

# The names of the parts of the workload, which are also those of the states.
LENGTHS = "lengths at the edges"
CONTEXT = "longest context"
FULL_BATCH = "full batch"
BATCH_SIZES = "batch sizes at the edges"
FULL_STEP = "full step"

CONTEXT_NEW_TOKENS = (4, 16, 32, 64, 128, 256)
"""A platform that pads its prompts, as IBM's Spyre does, reaches the end of the context only with more new tokens."""
PROSE_TOKENS = 64
SMALLEST_EDGE = 8
"""The short prompts of the other steps cover the lengths below this."""
TIMED_TOKENS = 200
"""The time of a shorter prompt says little about that of a long one."""


def reach_context(sender: Sender, attempt: int) -> dict[str, str]:
    """Decode across each block's end and power of two in turn, and then at the end of the context."""
    sizes, context = sender.sizes, sender.sizes.configuration.max_model_len
    # `reach_lengths` already tests the powers of two that fit into one engine step.
    edges = [edge for edge in powers_of_two(context) if edge > sizes.step_tokens or not sender.is_short]
    accepted, rates = min(context, SMALLEST_EDGE), []
    try:
        for edge in sorted({*edges, sizes.block, 2 * sizes.block}):
            if SMALLEST_EDGE <= edge < context - 2:
                seconds = sender.send(LENGTHS, [sender.request(edge - 1, 3)]).seconds
                accepted = edge + 2
                if edge >= TIMED_TOKENS:
                    rates.append(seconds / edge)
                    # The next prompt is twice as long, so its attention can take twice as long for each token.
                    sender.seconds_per_token = 2 * rates[-1]
        accepted = _fill_context(sender)
    except RequestRefused as refused:
        return {
            CONTEXT: f"the platform refuses requests over about {accepted:,} tokens: {refused.__cause__ or refused}"
        }
    except TooSlow:
        return {CONTEXT: f"the time ran out at {accepted:,} of {context:,} tokens; raise timeouts.generate"}
    finally:
        sizes.longest, sender.seconds_per_token = accepted, min(rates, default=0)
        sizes.blocks_of_longest = sum(each.new_blocks for each in seen_in(sender.last_steps))
    reached = max((step.context for step in sender.last_steps), default=0) + 1
    return {} if reached >= context else {CONTEXT: f"the workers saw {reached:,} of {context:,} tokens"}


def _fill_context(sender: Sender) -> int:
    """Send a request that ends at the end of the context. Returns the length up to which any request is accepted."""
    context = sender.sizes.longest
    choices = [count for count in CONTEXT_NEW_TOKENS if count <= context // 2] or [1]
    for new_tokens in choices:
        try:
            sender.send(CONTEXT, [_with_a_distinct_start(sender.request(context - new_tokens, new_tokens))])
            break
        except RequestRefused:
            if new_tokens == choices[-1]:
                raise
    return context if new_tokens == choices[0] else context - new_tokens


def _with_a_distinct_start(request: Request) -> Request:
    """Replace all but the end of the prompt with repeated tokens, each repeated twice as often as the next.

    Attention gives much the same result for any long stretch of prose, so it would not show how far back it looks.
    Here the tokens beyond any window differ from those within it.
    """
    prompt = request.prompt[-PROSE_TOKENS:]
    for token in dict.fromkeys(request.prompt):
        prompt = [token] * min(len(prompt), len(request.prompt) - len(prompt)) + prompt
    return replace(request, prompt=prompt)


def reach_lengths(sender: Sender, attempt: int) -> dict[str, str]:
    """Send one prompt at a time, of N and of N + 1 tokens for each edge N."""
    sizes = sender.sizes
    edges = [*powers_of_two(sizes.step_tokens), *sizes.prefill_graphs(), sizes.block]
    for length in both_sides(edges, min(sizes.step_tokens + 1, sizes.longest - 2)):
        if length >= SMALLEST_EDGE:
            sender.send(LENGTHS, [sender.request(length, 2 if length in edges else 1)])
    return {}


def reach_batch_sizes(sender: Sender, attempt: int, copies: int) -> dict[str, str]:
    """Fill the batch, and let its requests end in groups, so that it shrinks from one edge to the next.

    `copies` is the number of data-parallel ranks among which the server shares the requests out.
    """
    sizes = sender.sizes
    if attempt == 0:
        sender.send(BATCH_SIZES, [sender.short_request(0, 2)])
        blocks_each = max(sum(each.new_blocks for each in seen_in(sender.last_steps)), 1)
        sizes.batch = min(sizes.batch, max(sizes.blocks // blocks_each, 1) if sizes.blocks else sizes.batch)
    stages = max(sizes.setting("pipeline_parallel_size"), 1)
    # vLLM splits a batch between the stages of a pipeline as it likes, and the server between its ranks.
    is_exact = stages == copies == 1
    wanted = _missed_batch_sizes(sender) if is_exact else sizes.batch_edges()
    if wanted:
        # The later a request comes, the longer it lives. So the groups end in order, however slowly they arrive.
        # Each further attempt makes the requests live longer, and the gaps between the groups wider.
        lifetime = (sizes.steps_to_admit(wanted[-1], tokens_each=5) + 1) * 8**attempt
        requests = [
            sender.short_request(
                number, (lifetime + sum(size >= left for size in wanted) * 4**attempt) * sizes.decode_tokens
            )
            for number, left in enumerate(range(wanted[-1], 0, -1))
            for _ in range(copies)
        ]
        sender.send(BATCH_SIZES, requests)
    largest = max((step.requests for step in sender.steps), default=0)
    if largest < sizes.batch // stages:
        return {FULL_BATCH: f"at most {largest} of {sizes.batch} requests ran at once"}
    missed = _missed_batch_sizes(sender) if is_exact else []
    return {BATCH_SIZES: f"no batch of decodes had the sizes {missed}"} if missed else {}


def _missed_batch_sizes(sender: Sender) -> list[int]:
    decoded = {step.requests for step in sender.steps if not step.prefills}
    return [size for size in sender.sizes.batch_edges() if size not in decoded]


def reach_full_step(sender: Sender, attempt: int) -> dict[str, str]:
    """Send prompts that add up to the tokens of one engine step, unless a long prompt has filled one already."""
    sizes = sender.sizes
    goal = min(sizes.step_tokens, sizes.most_prompt_tokens())

    def fullest() -> int:
        # The scheduler may keep room for each request's draft tokens.
        return max((step.tokens + step.requests * (sizes.decode_tokens - 1) for step in sender.steps), default=0)

    if fullest() < goal:
        # A state-space model cuts a long prompt at the ends of its blocks, so later attempts use short prompts.
        length = divide_up(goal, sizes.batch) if attempt else min(goal, sizes.longest_prompt())
        lengths = [length] * (goal // length) + [goal % length] * bool(goal % length)
        sender.send(FULL_STEP, [sender.request(each, 1) for each in lengths * (2 + 2 * attempt)])
    return {} if fullest() >= goal else {FULL_STEP: f"the fullest step had {fullest():,} of {goal:,} tokens"}
