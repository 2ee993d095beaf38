"""Sends requests with many different sampling parameters. Each output is later checked against its parameters.

The reference is the trusted model with which the output is compared, and a draw is one randomly sampled token. The
first argument of `engine.generate` names a step, under which a failure is reported. `prompts.short(n)` is a request
with a short prompt and n new tokens. `prompts.cut(m, n)` is a request with m prompt tokens and n new tokens.
`prompts.long()` has a prompt that needs two forward passes.
"""

from __future__ import annotations

import random
from dataclasses import replace

from harness import CannotExercise, Engine, Prompts, Request, Transcript

# The names of the steps.
TEMPERATURE = "temperature"
TRUNCATION = "top-k, top-p and min-p"
PENALTIES = "penalties"
SEEDS = "seeds"
ENDINGS = "logit_bias, stop and min_tokens"
PROMPT_LOGPROBS = "prompt logprobs"

TOP_K = 16
"""The reference gives its best 20 tokens. With this `top_k` they hold the whole distribution, at any temperature."""
DISTRIBUTIONS: tuple[dict[str, float], ...] = (
    {"temperature": 1},
    {"temperature": 0.3, "top_k": TOP_K},
    {"temperature": 2, "top_k": TOP_K},
)
REQUESTS_EACH = 8
"""The number of requests for each of the `DISTRIBUTIONS`."""
DRAWS_EACH = 32
"""The number of new tokens in each such request."""
WIDE_LIMITS: dict[str, float] = {"top_k": 4, "top_p": 0.9, "min_p": 0.05}
"""Each of these allows several tokens at most positions, so the draws show whether it removes too many."""
PENALTY_SIZES: dict[str, tuple[float, float]] = {
    "presence_penalty": (2, -2),
    "frequency_penalty": (2, -2),
    "repetition_penalty": (2, 0.6),
}
FORCING_BIAS = 100
"""A `logit_bias` that outweighs any logit."""
TOKENS_UNTIL_STOP = 3


def run(engine: Engine, seed: int) -> Transcript:
    if (mode := engine.configuration.scalars.get("logprobs_mode", "raw_logprobs")) != "raw_logprobs":
        raise CannotExercise(f"the reference has only the model's own logprobs, and logprobs_mode is {mode}")
    prompts, seeds = engine.prompts(seed + 1), random.Random(seed)
    seeded = [prompts.short(3, temperature=2, seed=seeds.getrandbits(31)) for _ in range(REQUESTS_EACH)]
    engine.generate(TEMPERATURE, _draws(prompts, seeds))
    engine.generate(TRUNCATION, [*_truncated(prompts), prompts.short(24), prompts.long()])
    engine.generate(TRUNCATION, _widely_truncated(prompts))
    engine.generate(PENALTIES, _penalised(prompts))
    engine.generate(SEEDS, seeded)
    engine.generate(SEEDS, seeded[::-1])
    engine.generate(SEEDS, [prompts.short(8, temperature=2, n=4), prompts.short(8, temperature=2, n=4, seed=seed)])
    engine.generate(ENDINGS, _forced(engine, prompts))
    engine.generate(PROMPT_LOGPROBS, [replace(prompts.cut(40, 2), sampling={"prompt_logprobs": 0})])
    return engine.transcript


def _draws(prompts: Prompts, seeds: random.Random) -> list[Request]:
    """Half of the requests have a seed, because vLLM samples seeded requests in a separate code path."""
    return [
        prompts.short(DRAWS_EACH, **parameters, seed=seeds.getrandbits(31) if number % 2 else None)
        for number in range(REQUESTS_EACH)
        for parameters in DISTRIBUTIONS
    ]


def _truncated(prompts: Prompts) -> list[Request]:
    """If `top_k`, `top_p` or `min_p` were ignored here, most draws would be tokens that it forbids."""
    return [
        prompts.short(24, temperature=2, top_k=2),
        prompts.short(24, temperature=2, min_p=0.5),
        *(prompts.short(24, temperature=1, top_p=0.1) for _ in range(2)),
        prompts.short(24, temperature=1, top_k=5, top_p=0.9, min_p=0.1),
    ]


def _widely_truncated(prompts: Prompts) -> list[Request]:
    limits = [{name: value} for name, value in WIDE_LIMITS.items()]
    return [prompts.short(DRAWS_EACH, temperature=1, **limit) for limit in limits for _ in range(5)]


def _penalised(prompts: Prompts) -> list[Request]:
    """A negative penalty pulls the model towards the tokens that it has used, and so changes more of its choices."""
    return [prompts.short(24, **{name: size}) for name, sizes in PENALTY_SIZES.items() for size in sizes]


def _forced(engine: Engine, prompts: Prompts) -> list[Request]:
    """A bias forces one word at every position. So it is known where each of these requests must end."""
    tokenizer = engine.tokenizer()
    word = tokenizer.encode("of the", add_special_tokens=False)[-1]
    # The stop string starts inside the first token and ends inside the third.
    stop = tokenizer.decode([word] * TOKENS_UNTIL_STOP)[len(tokenizer.decode([word])) - 1 : -1]
    bias = {str(word): FORCING_BIAS}
    return [
        prompts.short(8, logit_bias=bias),
        prompts.short(8, logit_bias=bias, stop=[stop]),
        prompts.short(12, logit_bias=bias, stop_token_ids=[word], min_tokens=5),
        prompts.short(8),
    ]
