"""The sizes that an engine's configuration allows, and the edges among them at which kernels tend to change."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from harness import Configuration

MODES_WITH_PREFILL_GRAPHS = ("PIECEWISE", "FULL", "FULL_AND_PIECEWISE")


@dataclass
class Sizes:
    """The last three fields start from the configuration, and are corrected by what the engine does."""

    configuration: Configuration
    block: int
    """The number of tokens in a block of the KV cache."""
    blocks: int
    """How many blocks the requests can have, or 0 if that is unknown."""
    step_tokens: int
    decode_tokens: int
    """The tokens that one decoding request has in an engine step. Speculative decoding makes it more than 1."""
    batch: int
    """The most requests that can decode at once."""
    longest: int
    """The most tokens that the platform accepts in any request, counting its prompt and its new tokens."""
    blocks_of_longest: int
    """How many blocks such a request is given. A model with several kinds of layer takes blocks for each kind."""

    @classmethod
    def of(cls, configuration: Configuration) -> Sizes:
        def lowered(limit: int, name: str) -> int:
            return min(limit, int(configuration.scalars.get(name) or limit))

        block = configuration.block_size or 16
        blocks = max((configuration.cache_blocks or 0) - 1, 0)  # vLLM keeps one block back.
        step_tokens = lowered(configuration.max_num_batched_tokens, "max_num_scheduled_tokens")
        decode_tokens, longest = 1 + configuration.drafts, configuration.max_model_len
        batch = min(lowered(configuration.max_num_seqs, "max_num_active_seqs"), step_tokens // decode_tokens)
        return cls(
            configuration, block, blocks, step_tokens, decode_tokens, max(batch, 1), longest, divide_up(longest, block)
        )

    def setting(self, name: str) -> int:
        """The number that an engine argument has, or 0."""
        return int(self.configuration.scalars.get(name) or 0)

    def steps_for(self, tokens: int) -> int:
        """The engine steps in which so many tokens are prefilled."""
        return divide_up(tokens, max(self.step_tokens - self.batch * self.decode_tokens, self.step_tokens // 2, 1))

    def has_vllms_scheduler(self) -> bool:
        return self.configuration.scalars.get("scheduler") in ("Scheduler", "AsyncScheduler")

    def steps_to_admit(self, requests: int, tokens_each: int) -> int:
        """The engine steps until so many requests all run. A vendor's scheduler may start only one in each step."""
        return max(self.steps_for(requests * tokens_each), 0 if self.has_vllms_scheduler() else requests)

    def longest_prompt(self) -> int:
        """The most tokens of one prompt that an engine step takes, if it has room for them."""
        return min(self.longest - 2, self.setting("long_prefill_token_threshold") or self.longest)

    def most_prompt_tokens(self) -> int:
        """The tokens that the prompts of one batch can surely have together, within the cache's size."""
        fitting = self.blocks // max(self.blocks_of_longest, 1) if self.blocks else self.batch
        return max(min(self.batch, fitting), 1) * self.longest_prompt()

    def has_plain_cache(self) -> bool:
        """Whether a request holds exactly the blocks that its tokens fill, unlike one with a window or a state."""
        is_windowed = 0 < self.setting("sliding_window") < self.longest
        return not is_windowed and self.blocks_of_longest <= divide_up(
            self.longest + self.decode_tokens - 1, self.block
        )

    def can_overflow_cache(self) -> bool:
        """Whether the requests of one batch can need more blocks than there are."""
        window = self.setting("sliding_window")
        held = min(self.blocks_of_longest, divide_up(window, self.block)) if window else self.blocks_of_longest
        return self.batch > 1 and held > 1 and 0 < self.blocks < self.batch * held

    def batch_edges(self) -> list[int]:
        """The batch sizes on both sides of each power of two and of each graph, up to the full batch."""
        graphs = self.configuration.graphs
        captured = [] if graphs.mode in (None, "NONE") else [*graphs.decode_sizes, *self.prefill_graphs()]
        edges = [*powers_of_two(self.batch), *(size // self.decode_tokens for size in captured)]
        return both_sides([*edges, self.batch], self.batch)

    def prefill_graphs(self) -> list[int]:
        graphs = self.configuration.graphs
        return graphs.sizes if graphs.mode in MODES_WITH_PREFILL_GRAPHS else []


def both_sides(edges: Iterable[int], largest: int) -> list[int]:
    """Each edge and the number after it, in ascending order."""
    return sorted({size for edge in edges for size in (edge, edge + 1) if 0 < size <= largest})


def powers_of_two(largest: int) -> list[int]:
    return [2**power for power in range(largest.bit_length())]


def divide_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
