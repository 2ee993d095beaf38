"""Drives the engine to share blocks of its KV cache, to use all of them, to evict them, and to preempt requests.

Each public method is one attempt at a state. It returns the state if the workers did not see it, with the reason.
`sender.request(m, n)` has m prompt tokens and n new tokens. An engine step is one forward pass.
"""

from __future__ import annotations

from dataclasses import replace

from harness import Request

from .sender import Sender, seen_in, timed
from .sizes import divide_up

# The names of the steps of the workload, which are also those of the states.
SHARED_PREFIX = "shared prefix"
LAST_BLOCKS = "last blocks"
EVICTION = "evicted blocks"
PREEMPTION = "preempted and resumed"

CASCADE_TOKENS, CASCADE_REQUESTS = 256, 8
"""vLLM considers cascade attention from a common prefix of this length, and from this many requests."""
MOST_STEPS_TO_OVERFLOW = 32
"""To overflow the cache, requests must decode for as long as it takes to fill, and each token must be scored."""
FEW_REQUESTS = 5
FILLER_TOKENS = 1024


class CacheStates:
    def __init__(self, sender: Sender, copies: int) -> None:
        """`copies` is the number of data-parallel ranks among which the server shares the requests out."""
        self._sender, self._sizes, self._copies = sender, sender.sizes, copies
        self._cached: Request | None = None
        """A request whose prompt was found in the prefix cache."""
        self._cached_tokens = 0
        self._blocks_since_cached = 0

    def share_a_prefix(self, attempt: int) -> dict[str, str]:
        sender, sizes = self._sender, self._sizes
        # With an EAGLE or MTP drafter, vLLM does not reuse the last block that it finds in the cache.
        least = sizes.block * (2 if sizes.decode_tokens > 1 else 1)
        wanted = CASCADE_TOKENS if sender.is_short else max(CASCADE_TOKENS, min(sizes.longest // 2, 4096))
        length = min(max(divide_up(wanted, sizes.block) * sizes.block, least), sizes.longest - 8)
        if not sizes.configuration.enable_prefix_caching or length < least:
            return {}
        first = sender.request(length + 1, 1)
        sender.send(SHARED_PREFIX, [first])
        count = min(sizes.batch, 2 * CASCADE_REQUESTS if sender.is_short else sizes.batch)
        new_tokens = min((3 + sizes.steps_to_admit(count, sizes.block)) * 6**attempt, sizes.longest - length - 1)
        # The prompts differ only in their last token, so the reference computes the prefix once.
        endings = sender.request(4, 1).prompt
        crowd = [
            replace(first, prompt=[*first.prompt[:-1], endings[number % len(endings)]], new_tokens=new_tokens)
            for number in range(count * self._copies)
        ]
        outputs = sender.send(SHARED_PREFIX, crowd).outputs
        sharing = max((each.prefix_hits for each in seen_in(sender.last_steps)), default=0)
        if outputs and outputs[0].cached_tokens:
            self._cached, self._cached_tokens = replace(crowd[0], new_tokens=2), outputs[0].cached_tokens
        room = (sizes.blocks - sizes.blocks_of_longest) // 2 if sizes.blocks else count
        stages = max(sizes.setting("pipeline_parallel_size"), 1)
        goal = max(min(count // stages, CASCADE_REQUESTS, room), 1)
        return {} if sharing >= goal else {SHARED_PREFIX: f"at most {sharing} of {goal} requests shared a prefix"}

    def use_the_last_blocks(self, attempt: int) -> dict[str, str]:
        sizes = self._sizes
        if not sizes.blocks:
            return {LAST_BLOCKS: "the number of blocks in the cache could not be read"}
        # vLLM hands a block out again at once unless it holds a cached prefix. So without prefix caching, only the
        # requests that run together reach far into the cache.
        can_cycle = sizes.configuration.enable_prefix_caching and sizes.longest > sizes.block + 1
        is_quick = sizes.steps_for(sizes.blocks * sizes.block) <= MOST_STEPS_TO_OVERFLOW and attempt == 0
        if self._can_plan_overflow() and (is_quick or not can_cycle):
            self._fill(LAST_BLOCKS, self._overflowing(attempt))
        elif can_cycle:
            self._fill(LAST_BLOCKS, self._cycling(attempt))
        elif not sizes.can_overflow_cache():
            return {}
        highest = max((each.highest_block for each in seen_in(self._sender.steps)), default=0)
        if highest >= sizes.blocks - sizes.blocks // 100:  # A scheduler may keep a few blocks free.
            return {}
        return {LAST_BLOCKS: f"the highest block in use was {highest:,} of {sizes.blocks:,}"}

    def evict(self, attempt: int) -> dict[str, str]:
        """Send the shared prefix again, now that other requests have overwritten its blocks."""
        if not (self._cached and self._sizes.blocks):
            return {}
        if attempt:
            self._fill(EVICTION, self._cycling(attempt))
        # An engine that offloads its cache finds the prefix even then, so the blocks are counted too.
        is_overwritten = self._sizes.has_plain_cache() and self._blocks_since_cached >= self._sizes.blocks
        outputs = self._sender.send(EVICTION, [self._cached]).outputs
        self._blocks_since_cached = 0
        if is_overwritten or any((each.cached_tokens or 0) < self._cached_tokens for each in outputs):
            return {}
        return {EVICTION: "a prefix stayed in the cache, however many requests came after it"}

    def preempt(self, attempt: int) -> dict[str, str]:
        """Tell the scheduler to preempt, unless a full cache has made it do so. Failing that, fill the cache."""
        sender, sizes = self._sender, self._sizes
        can_be_told = sizes.has_vllms_scheduler()  # A vendor's scheduler need not survive that.
        is_owed = sizes.can_overflow_cache()
        if not self._has_resumed() and can_be_told and (is_owed or not sender.is_short):
            new_tokens = 6 * 8**attempt * sizes.decode_tokens
            long = sender.request(min(sizes.block + 1, CASCADE_TOKENS), new_tokens)
            preempting = timed([long], preempt_after=sizes.steps_for(len(long.prompt)) + 2 * 4**attempt)
            sender.send(PREEMPTION, [*preempting, sender.short_request(0, new_tokens)])
        if not self._has_resumed() and self._can_plan_overflow() and (attempt or not can_be_told):
            sender.send(PREEMPTION, self._overflowing(attempt))
        return {PREEMPTION: "no request came back from a preemption"} if is_owed and not self._has_resumed() else {}

    def _has_resumed(self) -> bool:
        return any(each.resumed for each in seen_in(self._sender.steps))

    def _can_plan_overflow(self) -> bool:
        return self._sizes.has_plain_cache() and self._sizes.can_overflow_cache()

    def _fill(self, step: str, requests: list[Request]) -> None:
        self._sender.send(step, requests)
        self._blocks_since_cached += sum(each.new_blocks for each in seen_in(self._sender.last_steps))

    def _cycling(self, attempt: int) -> list[Request]:
        """Requests that pass through every block, one after another."""
        sizes = self._sizes
        blocks_each = min(divide_up(FILLER_TOKENS, sizes.block), (sizes.longest - 2) // sizes.block)
        # A model with several kinds of layer fills the cache with fewer tokens.
        groups = max(sizes.blocks_of_longest // divide_up(sizes.longest, sizes.block), 1)
        count = (divide_up(sizes.blocks, blocks_each * groups) + 1) * 3**attempt * self._copies
        return [self._sender.request(blocks_each * sizes.block, 2, variant=number % 2) for number in range(count)]

    def _overflowing(self, attempt: int) -> list[Request]:
        """Requests that together hold every block, and then each grow into one more."""
        sizes = self._sizes
        steps = (sizes.steps_for(sizes.blocks * sizes.block) + 2) * sizes.decode_tokens * 2**attempt
        # With blocks shorter than that, the first request also waits until the last has grown into all of its own.
        growth = 3 * sizes.decode_tokens + (steps if steps >= sizes.block else 0)
        most_blocks = max((sizes.longest - growth) // sizes.block, 1)
        count = divide_up(sizes.blocks, most_blocks)
        # Few requests make a small reproducer. If it takes many anyway, short prompts are cheaper for the reference.
        count = min(max(count, 2) if count <= FEW_REQUESTS else sizes.batch, sizes.batch, sizes.blocks)
        shares = [(sizes.blocks + number) // count for number in range(count) for _ in range(self._copies)]
        return [
            self._sender.request(share * sizes.block - steps, steps + growth, variant=number % 2)
            for number, share in enumerate(shares)
        ]
