"""The requests of a case: few, and aimed at the edges of the engine as it resolved."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

SHORT = 6
BATCH = 11
LONGEST = 8192
"""The longest request. Beyond it the reference on the host takes minutes."""

FIRST = "first call"
LONE = "lone prefill"
PADDED = "padded batch"
MIXED = "mixed step"
CACHED = "prefix cache"
FULL = "full context"
REPEATED = "repeated text"
PREEMPTED = "preemption"
LAST = "last call"


def text() -> str:
    return Path(__file__).with_name("prose.txt").read_text(encoding="utf-8")


@dataclass(frozen=True)
class Request:
    prompt: list[int]
    new_tokens: int


@dataclass
class Workload:
    calls: list[tuple[str, list[Request]]] = field(default_factory=list)
    """Each call of `generate`, with its step."""
    not_run: dict[str, str] = field(default_factory=dict)


def plan(tokens: Sequence[int], config: dict[str, Any], preempt: bool) -> Workload:
    """Cut prompts from `tokens`, sized by the settings that the engine resolved."""
    context, block, drafts = config["max_model_len"], config.get("block_size") or 16, config["num_speculative_tokens"]
    chunked = bool(config["enable_chunked_prefill"]) and config["max_num_batched_tokens"] + 9 <= min(context, LONGEST)
    budget = config["max_num_batched_tokens"] if chunked else min(256, context // 4)
    starts = _starts(tokens)
    workload = Workload()

    def cut(length: int, new_tokens: int) -> Request:
        new_tokens = min(new_tokens, context - 1)
        start = next(starts)
        length = max(1, min(length, context - new_tokens, LONGEST))
        return Request([tokens[(start + offset) % len(tokens)] for offset in range(length)], new_tokens)

    def call(step: str, *requests: Request) -> None:
        workload.calls.append((step, list(requests)))

    first = cut(SHORT, 16)
    call(FIRST, first)
    for length in [1, budget + 1] + ([drafts + 1] if drafts else []):
        call(LONE, cut(length, 8))
    lengths = [block - 1, block, block + 1, 3, 5, 9, 12, 19, 23, 27, 35]
    # With drafts a request ends in fewer steps, and the batch must still be whole at some point.
    call(PADDED, *(cut(length, 2 * drafts + 16 - order) for order, length in enumerate(lengths)))
    # Prompts of 1 and 2 tokens leave a last chunk of 6, which with their two decodes just fits the largest graph.
    long = cut(2 * budget + 1, 8)
    call(MIXED, cut(1, 12 + 3 * drafts), cut(2, 12 + 3 * drafts), long)
    if not chunked:
        workload.not_run[MIXED] = "no prefill was split: chunked prefill is off, or its budget spans the context"
    if config.get("enable_prefix_caching") and len(long.prompt) > block:
        call(CACHED, long)
    else:
        workload.not_run[CACHED] = "prefix caching is off, or a block is longer than the prompt"
    if context <= LONGEST:
        call(FULL, cut(context, 8))
    else:
        workload.not_run[FULL] = f"a context of {context:,} tokens is over the {LONGEST:,} that are scored"
    if drafts:  # An n-gram drafter proposes only what it has seen before.
        call(REPEATED, Request((cut(24, 1).prompt * 4)[: min(84, context // 2)], min(32, context // 2)))
    if preempt:
        blocks = (config.get("num_gpu_blocks") or config.get("num_gpu_blocks_override") or 0) - 1
        count = max(2, -(-blocks // max(1, context // block - 1)))
        if count <= blocks and blocks * block <= LONGEST:
            # Together these fill the cache, and then each grows into a block that is not there.
            call(PREEMPTED, *(cut(blocks // count * block - 8, 24) for _ in range(count)))
        else:
            workload.not_run[PREEMPTED] = "the cache is too large to fill; set num_gpu_blocks_override"
    call(LAST, first)
    return workload


def _starts(tokens: Sequence[int]) -> Iterator[int]:
    """Offsets all over the text at which different tokens stand, so that no two prompts share a prefix by accident."""
    offsets: dict[int, int] = {}
    for stride in range(len(tokens)):
        offset = stride * 97 % len(tokens)
        offsets.setdefault(tokens[offset], offset)
    return itertools.cycle(offsets.values())
