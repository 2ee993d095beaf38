"""Sends the same few batches in round after round, until their median times are known well enough.

A step is a named batch of requests, except in `DECODE_STEPS` and `decode_step_s`, where it is one forward pass.
`prompts.cut(m, n)` is a request with m prompt tokens and n new tokens. `prompts.step_tokens` is a prompt length that
fits one forward pass.
"""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from harness import Batch, Engine, Request, Transcript

PROMPT_TOKENS = 8
DECODE_STEPS = 12
MIN_ROUNDS = 5
MAX_ROUNDS = 30
MAX_SECONDS = 10
"""Once there have been `MIN_ROUNDS`, no round begins later than this."""
TARGET_NOISE = 0.02
"""The rounds end early once `noise` is at most this for every time that is measured."""

PREFILL = "prefill"
FIRST_TOKEN = "first token"


@dataclass(frozen=True)
class Round:
    """The times of one round, in seconds."""

    calibration_s: float
    """The time of a fixed task on the CPU, which shows the host's speed."""
    first_token_s: float
    prefill_token_s: float
    decode_step_s: list[float]
    """One time for each batch size."""

    def times(self) -> list[float]:
        return [self.first_token_s, self.prefill_token_s, *self.decode_step_s]


@dataclass(frozen=True)
class Timed:
    transcript: Transcript
    """The batches to check: those sent before the warm-up, and each later one whose tokens were not seen before."""
    batch_sizes: list[int]
    copies: float
    """How many requests ran for each one that was sent. Under data parallelism, every rank gets a copy."""
    rounds: list[Round]


def noise(values: Sequence[float]) -> float:
    """Half the width of the 95% interval of the values' median, as a share of it. A box plot's notch is the same."""
    low, median, high = statistics.quantiles(values, n=4, method="inclusive")
    return 1.58 * (high - low) / math.sqrt(len(values)) / median if median > 0 else math.inf


def run(engine: Engine, options: dict[str, Any]) -> Timed:
    sizes = sorted({min(size, engine.configuration.max_num_seqs) for size in options["batch_sizes"]})
    plan = _plan(engine, sizes, options["seed"])
    first = {step: engine.generate(step, requests) for step, requests in plan.items()}

    def send_round(name: str) -> dict[str, Batch]:
        """Send all batches without logprobs, which would slow the engine down."""
        engine.reset_prefix_cache(name)
        return {
            step: engine.generate(f"{step}, {name}", [replace(each, sampling={"logprobs": None}) for each in requests])
            for step, requests in plan.items()
        }

    send_round("warm-up")
    rounds: list[Round] = []
    # No other test runs on this machine meanwhile. `calibrate` times the fixed task.
    with engine.exclusive_host() as calibrate:
        start = time.monotonic()
        while not _are_enough(rounds, time.monotonic() - start):
            rounds.append(_round(calibrate(), send_round(f"round {len(rounds) + 1}"), sizes))

    distinct = {_tokens(batch): batch for batch in first.values()}
    for batch in engine.transcript.batches:
        distinct.setdefault(_tokens(batch), batch)
    generated = sum(len(each.completions[0].tokens) for each in first[_decode_step(sizes[-1])].outputs)
    return Timed(Transcript(list(distinct.values())), sizes, generated / sizes[-1] / (1 + DECODE_STEPS), rounds)


def _plan(engine: Engine, sizes: Sequence[int], seed: int) -> dict[str, list[Request]]:
    """Each batch is sent twice: to generate one token, and `DECODE_STEPS` more. The extra time is that of decoding."""
    prompts = engine.prompts(seed + 7)
    plan = {FIRST_TOKEN: [prompts.cut(PROMPT_TOKENS, 1)], PREFILL: [prompts.cut(prompts.step_tokens, 1)]}
    batch = [prompts.cut(PROMPT_TOKENS, 1 + DECODE_STEPS) for _ in range(sizes[-1])]
    for size in sizes:
        plan[_first_token_step(size)] = [replace(each, new_tokens=1) for each in batch[:size]]
        plan[_decode_step(size)] = batch[:size]
    return plan


def _first_token_step(size: int) -> str:
    return f"first tokens of {size}"


def _decode_step(size: int) -> str:
    return f"decode of {size}"


def _tokens(batch: Batch) -> tuple[tuple[int, ...], ...]:
    return tuple((*each.prompt, *completion.tokens) for each in batch.outputs for completion in each.completions)


def _round(calibration_s: float, done: dict[str, Batch], sizes: Sequence[int]) -> Round:
    decoding = [done[_decode_step(size)].seconds - done[_first_token_step(size)].seconds for size in sizes]
    return Round(
        calibration_s,
        first_token_s=done[FIRST_TOKEN].seconds,
        prefill_token_s=done[PREFILL].seconds / sum(len(each.prompt) for each in done[PREFILL].requests),
        decode_step_s=[seconds / DECODE_STEPS for seconds in decoding],
    )


def _are_enough(rounds: Sequence[Round], seconds: float) -> bool:
    if len(rounds) < MIN_ROUNDS:
        return False
    is_precise = all(noise(values) <= TARGET_NOISE for values in zip(*(each.times() for each in rounds)))
    return is_precise or len(rounds) >= MAX_ROUNDS or seconds >= MAX_SECONDS
