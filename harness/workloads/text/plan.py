"""Plans a few requests that reach the edges of an engine: block ends, padded batches, and the end of the context.

A step of the plan is a named group of requests. It is left out silently if the configuration makes it impossible, as
`CACHED` is when prefix caching is off. If the engine could meet a situation and the plan cannot bring it about, the
plan goes as far as it can and lists the step in `steps_not_run`.

An engine step is one forward pass, a block is a KV cache block, and a graph is a captured CUDA graph. `cut(m, n)` is a
request with m prompt tokens and n new tokens.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from harness import Configuration, Prompts, Request

BATCH_SIZE = 11
"""The number of requests in the step `PADDED`."""
MODES_WITH_PREFILL_GRAPHS = ("PIECEWISE", "FULL", "FULL_AND_PIECEWISE")

# The names of the steps.
FIRST = "first call"
ADMISSION = "longest request admitted"
LONE = "lone prefill"
PADDED = "padded batch"
MIXED = "mixed step"
GRAPH_PREFILL = "prefill in a graph"
GRAPH_CHUNK = "later chunk in a graph"
GRAPH_MIXED = "mixed step in a graph"
CACHED = "prefix cache"
FULL = "full context"
REPEATED = "repeated text"
PREEMPTED = "preemption"
USER_PROMPTS = "own prompts"
LAST = "last call"


@dataclass(frozen=True)
class TextPlan:
    batches: list[tuple[str, list[Request]]] = field(default_factory=list)
    """Requests that are sent together, with the name of their step."""
    steps_not_run: dict[str, str] = field(default_factory=dict)


def make_plan(prompts: Prompts, configuration: Configuration, preempt: bool) -> TextPlan:
    planner = _Planner(prompts, configuration)
    first = prompts.cut(6, 16)
    planner.add(FIRST, first)
    planner.lone_prefills()
    planner.padded_batch()
    long = planner.mixed_step()
    if configuration.enable_prefix_caching:
        planner.prefix_cache(long)
    planner.full_context()
    if configuration.drafts:
        planner.repeated_text()
    if configuration.graphs.mode in MODES_WITH_PREFILL_GRAPHS:
        planner.inside_graphs()
    if preempt:
        planner.preemption()
    planner.add(LAST, first)
    return planner.plan


class _Planner:
    def __init__(self, prompts: Prompts, configuration: Configuration) -> None:
        self.plan = TextPlan()
        self._prompts = prompts
        self._cut = prompts.cut
        self._configuration = configuration
        self._step_tokens = prompts.step_tokens
        """The most tokens that one engine step takes."""
        self._block = configuration.block_size or 16
        self._drafts = configuration.drafts
        """The number of speculative tokens."""

    def add(self, step: str, *requests: Request) -> None:
        self.plan.batches.append((step, list(requests)))

    def lone_prefills(self) -> None:
        """Each of these prompts leads to a prefill that has the same shape as a decode."""
        self.add(LONE, self._cut(1, 8))
        self.add(LONE, self._cut(self._step_tokens + 1, 8))
        if self._drafts:
            self.add(LONE, self._cut(self._drafts + 1, 8))

    def padded_batch(self) -> None:
        """The requests end one after another, so the batch passes through every size."""
        lengths = [self._block - 1, self._block, self._block + 1, 3, 5, 9, 12, 19, 23, 27, 35]
        # With drafts a request ends in fewer engine steps, and all requests must still run together at some point.
        longest = 2 * self._drafts + 16
        self.add(PADDED, *(self._cut(length, longest - order) for order, length in enumerate(lengths)))

    def mixed_step(self) -> Request:
        """Two decodes beside the later chunks of a long prompt. Returns the long request.

        The short prompts have 1 and 2 tokens. That leaves a last chunk of 6, which with two decodes fills a graph of 8.
        """
        long = self._cut(2 * self._step_tokens + 1, 8)
        new_tokens = 12 + 3 * self._drafts
        self.add(MIXED, self._cut(1, new_tokens), self._cut(2, new_tokens), long)
        self._note_if_no_prefill_is_split(MIXED)
        return long

    def prefix_cache(self, seen: Request) -> None:
        """Send a prompt again. Only whole blocks are cached, so it must be longer than a block."""
        if len(seen.prompt) <= self._block:
            # With an EAGLE or MTP drafter, vLLM does not reuse the last block that it finds in the cache.
            length = (2 if self._drafts else 1) * self._block + 1
            seen = self._cut(length, 4)
            if len(seen.prompt) < length:
                # A healthy engine would miss the cache, and that would be reported as a fallback.
                if self._block + 1 < self._configuration.max_model_len:
                    self.plan.steps_not_run[CACHED] = f"it needs a prompt of {length:,} tokens, which does not fit"
                return
            self.add(CACHED, seen)
        self.add(CACHED, seen)

    def full_context(self) -> None:
        context, longest = self._configuration.max_model_len, self._prompts.max_length
        self.add(FULL, self._cut(longest, 8))
        if longest < context:
            self.plan.steps_not_run[FULL] = f"only {longest:,} of the context's {context:,} tokens were tested"

    def repeated_text(self) -> None:
        """An n-gram drafter proposes only text that it has seen before."""
        prompt = self._cut(24, 1).prompt * 4
        half = self._prompts.max_length // 2
        self.add(REPEATED, Request(prompt[: min(84, half)], min(32, half)))

    def inside_graphs(self) -> None:
        """Engine steps with a prefill that fill a graph exactly, and ones that are padded to a graph."""
        room = min(self._configuration.max_num_batched_tokens, self._prompts.max_length - 4)
        sizes = [size for size in self._configuration.graphs.sizes if size <= room]
        if not sizes:
            return
        smaller, largest = sizes[len(sizes) * 2 // 3], sizes[-1]
        for length in sorted({smaller, _padded_to(smaller, sizes), largest, _padded_to(largest, sizes)}):
            self.add(GRAPH_PREFILL, self._cut(length, 4))
        if not self._prompts.can_split:
            self._note_if_no_prefill_is_split(GRAPH_CHUNK, GRAPH_MIXED)
            return
        decode = 1 + self._drafts
        for tokens in sorted({smaller, _padded_to(smaller, sizes)}):
            self.add(GRAPH_CHUNK, self._cut(self._step_tokens + tokens, 4))
            # The short prompt takes one token of the first engine step. In the second it decodes beside the rest.
            self.add(GRAPH_MIXED, self._cut(1, 4 * decode), self._cut(self._step_tokens - 1 + tokens - decode, 4))

    def preemption(self) -> None:
        block, longest = self._block, self._prompts.max_length
        # vLLM keeps one block back.
        blocks = (self._configuration.cache_blocks or 0) - 1
        count = max(2, -(-blocks // max(1, longest // block - 1)))
        if count <= blocks and blocks * block <= Prompts.MAX_SCORED_TOKENS:
            # Together these prompts fill the cache. Then each request grows into a block that is not there.
            self.add(PREEMPTED, *(self._cut(blocks // count * block - 8, 24) for _ in range(count)))
        else:
            self.plan.steps_not_run[PREEMPTED] = "the cache is too large to fill; set num_gpu_blocks_override"

    def _note_if_no_prefill_is_split(self, *steps: str) -> None:
        """Note it if no request of the plan is split, although the engine splits longer prompts or larger batches."""
        configured, longest = self._configuration, self._prompts.max_length
        budget = configured.max_num_batched_tokens
        engine_splits = (
            configured.enable_chunked_prefill and configured.max_num_seqs * configured.max_model_len > budget
        )
        if engine_splits and not self._prompts.can_split:
            reason = f"only a prompt of over {budget:,} tokens is split, and the longest request has {longest:,}"
            self.plan.steps_not_run.update(dict.fromkeys(steps, reason))


def _padded_to(size: int, sizes: list[int]) -> int:
    """A number of tokens that uses the graph of `size` without filling it, if there is such a number."""
    below = max((each for each in sizes if each < size), default=0)
    return max(below + 1, size - 3)
