"""The requests of the `text` workload: few, and aimed at the edges of the engine as it resolved."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..protocol.engine import Configuration
from ..protocol.requests import Request
from .prompts import LONGEST, Prompts

SHORT = 6
BATCH = 11
ANY_BATCH_MODES = ("PIECEWISE", "FULL", "FULL_AND_PIECEWISE")
"""The modes with graphs that take a prefill."""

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
OWN = "own prompts"
LAST = "last call"

_NOT_SPLIT = "no prefill was split: chunked prefill is off, or its budget spans the context"


@dataclass(frozen=True)
class TextPlan:
    calls: list[tuple[str, list[Request]]] = field(default_factory=list)
    """Each call of `generate`, with its step."""
    not_run: dict[str, str] = field(default_factory=dict)


def plan(tokens: Sequence[int], configuration: Configuration, preempt: bool, seed: int = 0) -> TextPlan:
    """Cut prompts from `tokens`, sized by what the engine resolved."""
    planner = _Planner(Prompts(tokens, configuration, seed), configuration)
    first = planner.cut(SHORT, 16)
    planner.call(FIRST, first)
    planner.lone_prefills()
    planner.padded_batch()
    long = planner.mixed_step()
    planner.prefix_cache(long)
    planner.full_context()
    if configuration.drafts:
        planner.repeated_text()
    if configuration.graphs.mode in ANY_BATCH_MODES:
        planner.inside_graphs()
    if preempt:
        planner.preemption()
    planner.call(LAST, first)
    return planner.plan


class _Planner:
    def __init__(self, prompts: Prompts, configuration: Configuration) -> None:
        self.plan = TextPlan()
        self.cut = prompts.cut
        self._configuration = configuration
        self._context = prompts.context
        self._chunked = prompts.chunked
        self._budget = prompts.budget
        self._block = configuration.block_size or 16
        self._drafts = configuration.drafts

    def call(self, step: str, *requests: Request) -> None:
        self.plan.calls.append((step, list(requests)))

    def lone_prefills(self) -> None:
        """Each has a step with the shape of a decode."""
        self.call(LONE, self.cut(1, 8))
        self.call(LONE, self.cut(self._budget + 1, 8))
        if self._drafts:
            self.call(LONE, self.cut(self._drafts + 1, 8))

    def padded_batch(self) -> None:
        lengths = [self._block - 1, self._block, self._block + 1, 3, 5, 9, 12, 19, 23, 27, 35]
        # With drafts a request ends in fewer steps, and the batch must still be whole at some point.
        most = 2 * self._drafts + 16
        self.call(PADDED, *(self.cut(length, most - order) for order, length in enumerate(lengths)))

    def mixed_step(self) -> Request:
        """Prompts of 1 and 2 tokens leave a last chunk of 6, which with their two decodes just fits a graph of 8."""
        long = self.cut(2 * self._budget + 1, 8)
        new_tokens = 12 + 3 * self._drafts
        self.call(MIXED, self.cut(1, new_tokens), self.cut(2, new_tokens), long)
        if not self._chunked:
            self.plan.not_run[MIXED] = _NOT_SPLIT
        return long

    def prefix_cache(self, seen: Request) -> None:
        if self._configuration.enable_prefix_caching and len(seen.prompt) > self._block:
            self.call(CACHED, seen)
        else:
            self.plan.not_run[CACHED] = "prefix caching is off, or a block is longer than the prompt"

    def full_context(self) -> None:
        if self._context <= LONGEST:
            self.call(FULL, self.cut(self._context, 8))
        else:
            self.plan.not_run[FULL] = f"a context of {self._context:,} tokens is over the {LONGEST:,} that are scored"

    def repeated_text(self) -> None:
        """An n-gram drafter proposes only what it has seen before."""
        prompt = self.cut(24, 1).prompt * 4
        half = self._context // 2
        self.call(REPEATED, Request(prompt[: min(84, half)], min(32, half)))

    def inside_graphs(self) -> None:
        """Steps with a prefill that fill a graph exactly, and steps that are padded to one."""
        room = min(self._configuration.max_num_batched_tokens, self._context - 4, LONGEST)
        sizes = [size for size in self._configuration.graphs.sizes if size <= room]
        if not sizes:
            return
        smaller, largest = sizes[len(sizes) * 2 // 3], sizes[-1]
        for length in sorted({smaller, _padded_to(smaller, sizes), largest, _padded_to(largest, sizes)}):
            self.call(GRAPH_PREFILL, self.cut(length, 4))
        if not self._chunked:
            self.plan.not_run.update(dict.fromkeys((GRAPH_CHUNK, GRAPH_MIXED), _NOT_SPLIT))
            return
        decode = 1 + self._drafts
        for tokens in sorted({smaller, _padded_to(smaller, sizes)}):
            self.call(GRAPH_CHUNK, self.cut(self._budget + tokens, 4))
            # The short prompt takes one token of the first step's budget. In the second it decodes beside the rest.
            self.call(GRAPH_MIXED, self.cut(1, 4 * decode), self.cut(self._budget - 1 + tokens - decode, 4))

    def preemption(self) -> None:
        block = self._block
        blocks = (self._configuration.cache_blocks or 0) - 1  # vLLM keeps one block back.
        count = max(2, -(-blocks // max(1, self._context // block - 1)))
        if count <= blocks and blocks * block <= LONGEST:
            # Together these fill the cache, and then each grows into a block that is not there.
            self.call(PREEMPTED, *(self.cut(blocks // count * block - 8, 24) for _ in range(count)))
        else:
            self.plan.not_run[PREEMPTED] = "the cache is too large to fill; set num_gpu_blocks_override"


def _padded_to(size: int, sizes: list[int]) -> int:
    """A number of tokens that takes the graph of `size` without filling it, if there is one."""
    below = max((each for each in sizes if each < size), default=0)
    return max(below + 1, size - 3)
