"""The `speed` workload: the same few calls, round after round, until the spread of their times is known."""

from __future__ import annotations

import dataclasses
import math
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass

from ..protocol.actions import ForgetPrefixes, Generate
from ..protocol.engine import SpeedOptions
from ..protocol.requests import WITHOUT_LOGPROBS, Request
from .engine import Call, Engine, Generated

PROMPT = 8
DECODE_STEPS = 12
LEAST_ROUNDS = 5
MOST_ROUNDS = 30
ENOUGH_SECONDS = 10
"""After the least rounds, no round begins later than this."""
KNOWN_NOISE = 0.02
PREFILL = "prefill"
FIRST_TOKEN = "first token"


@dataclass(frozen=True)
class Round:
    calibration_s: float
    first_token_s: float
    prefill_token_s: float
    decode_step_s: list[float]
    """For each batch size."""

    def times(self) -> list[float]:
        return [self.first_token_s, self.prefill_token_s, *self.decode_step_s]


@dataclass(frozen=True)
class Timed:
    generated: Generated
    """The first round, which has logprobs, and every later call that gave other tokens."""
    batch_sizes: list[int]
    copies: float
    """How many requests ran for each that was sent: under data parallelism, every rank gets them."""
    rounds: list[Round]


def noise(values: Sequence[float]) -> float:
    """How far their median may be off, as a share of it: half of a 95% interval, as a box plot's notch has it."""
    low, median, high = statistics.quantiles(values, n=4, method="inclusive")
    return 1.58 * (high - low) / math.sqrt(len(values)) / median if median > 0 else math.inf


def run(engine: Engine, options: SpeedOptions) -> Timed:
    most = engine.configuration.max_num_seqs
    sizes = sorted({min(size, most) for size in options.batch_sizes})
    calls = _calls(engine, sizes, options.seed)
    judged = engine.generate(calls.items()).calls
    seen = {_tokens(call) for call in judged}

    def play(name: str) -> dict[str, Call]:
        engine.perform(ForgetPrefixes(name))
        done = {}
        for step, requests in calls.items():
            quick = [dataclasses.replace(each, sampling=WITHOUT_LOGPROBS) for each in requests]
            call = done[step] = engine.call(Generate(f"{step}, {name}", quick, None))
            if _tokens(call) not in seen:  # A figure counts only for right output.
                seen.add(_tokens(call))
                judged.append(call)
        return done

    play("warm-up")
    rounds: list[Round] = []
    with engine.alone() as calibrate:
        start = time.monotonic()
        while not _is_enough(rounds, time.monotonic() - start):
            rounds.append(_round(calibrate(), play(f"round {len(rounds) + 1}"), sizes))
    decoding = next(call for call in judged if call.step == _decode(sizes[-1]))
    copies = sum(len(each.completions[0].tokens) for each in decoding.outputs) / sizes[-1] / (1 + DECODE_STEPS)
    return Timed(engine.generated(judged), sizes, copies, rounds)


def _calls(engine: Engine, sizes: Sequence[int], seed: int) -> dict[str, list[Request]]:
    """Each batch is sent for one token and for more. What the second takes longer is spent on decoding."""
    prompts = engine.prompts(seed + 7)
    calls = {FIRST_TOKEN: [prompts.cut(PROMPT, 1)], PREFILL: [prompts.cut(prompts.budget, 1)]}
    batch = [prompts.cut(PROMPT, 1 + DECODE_STEPS) for _ in range(sizes[-1])]
    for size in sizes:
        calls[_start(size)] = [dataclasses.replace(each, new_tokens=1) for each in batch[:size]]
        calls[_decode(size)] = batch[:size]
    return calls


def _start(size: int) -> str:
    return f"first tokens of {size}"


def _decode(size: int) -> str:
    return f"decode of {size}"


def _tokens(call: Call) -> tuple[tuple[int, ...], ...]:
    return tuple((*each.prompt, *completion.tokens) for each in call.outputs for completion in each.completions)


def _round(calibration_s: float, done: dict[str, Call], sizes: Sequence[int]) -> Round:
    prefill = done[PREFILL]
    return Round(
        calibration_s,
        first_token_s=done[FIRST_TOKEN].seconds,
        prefill_token_s=prefill.seconds / sum(len(each.prompt) for each in prefill.requests),
        decode_step_s=[(done[_decode(size)].seconds - done[_start(size)].seconds) / DECODE_STEPS for size in sizes],
    )


def _is_enough(rounds: Sequence[Round], seconds: float) -> bool:
    if len(rounds) < LEAST_ROUNDS:
        return False
    is_known = all(noise(values) <= KNOWN_NOISE for values in zip(*(each.times() for each in rounds)))
    return is_known or len(rounds) >= MOST_ROUNDS or seconds >= ENOUGH_SECONDS
