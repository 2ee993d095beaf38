"""Sends requests with many different sampling parameters. Each output is later checked against its parameters.

The reference is the trusted model with which the output is compared, and a draw is one randomly sampled token. The
first argument of `engine.generate` names a step, under which a failure is reported. `prompts.short(n)` is a request
with a short prompt and n new tokens. `prompts.cut(m, n)` is a request with m prompt tokens and n new tokens.
`prompts.long()` has a prompt that needs two forward passes.
"""

from __future__ import annotations

import math
import random
from dataclasses import replace
from typing import Any

from harness import Batch, CannotExercise, Engine, Prompts, Request, Transcript

# The names of the steps.
TEMPERATURE = "temperature"
TRUNCATION = "top-k, top-p and min-p"
PENALTIES = "penalties"
SEEDS = "seeds"
ENDINGS = "logit_bias, stop and min_tokens"
PROMPT_LOGPROBS = "prompt logprobs"
ALLOWED = "allowed_token_ids"
BAD_WORD = "bad word"
BAD_PHRASE = "bad phrase"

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
PATHS: dict[str, dict[str, float]] = {
    "only temperature": {},
    "only top-k": {"top_k": TOP_K},
    "only top-p": {"top_p": 0.95, "temperature": 1},
    "only top-k and top-p": {"top_k": TOP_K, "top_p": 0.95, "temperature": 1},
    "only seeded": {"top_k": TOP_K, "seed": 0},
}
"""The steps whose batches have one kind of request and no logprobs. vLLM gives the middle three to fused kernels."""
PATH_REQUESTS, PATH_DRAWS = 16, 20
"""Each of those steps sends so many requests twice, with so many new tokens."""
PATH_TEMPERATURES = (0.25, 0.4, 0.7, 1.5)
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


def run(engine: Engine, options: dict[str, Any]) -> Transcript:
    seed = options["seed"]
    if (mode := engine.configuration.scalars.get("logprobs_mode", "raw_logprobs")) != "raw_logprobs":
        raise CannotExercise(f"the reference has only the model's own logprobs, and logprobs_mode is {mode}")
    prompts, seeds = engine.prompts(seed + 1), random.Random(seed)
    seeded = [prompts.short(3, temperature=2, seed=seeds.getrandbits(31)) for _ in range(REQUESTS_EACH)]
    first_draws = engine.generate(TEMPERATURE, _draws(prompts, seeds))
    engine.generate(TRUNCATION, [*_truncated(prompts), prompts.short(24), prompts.long()])
    engine.generate(TRUNCATION, _widely_truncated(prompts))
    engine.generate(PENALTIES, _penalised(prompts))
    for request in seeded:
        engine.generate(SEEDS, [request])
    engine.generate(SEEDS, [*(prompts.short(3, temperature=2) for _ in range(4)), *seeded[::-1]])
    engine.generate(SEEDS, [prompts.short(8, temperature=2, n=4), prompts.short(8, temperature=2, n=4, seed=seed)])
    engine.generate(ENDINGS, _forced(engine, prompts))
    engine.generate(PROMPT_LOGPROBS, [replace(prompts.cut(40, 2), sampling={"prompt_logprobs": 0})])
    allowed = sorted(set(prompts.cut(8, 1).prompt))
    mask = {"allowed_token_ids": allowed, "logprobs": None}
    engine.generate(ALLOWED, [prompts.short(8, **mask), prompts.short(8), prompts.short(8, temperature=2, **mask)])
    if options["with_bad_words"]:
        _send_bad_words(engine, prompts)
    _send_each_path(engine, prompts, seeds, _most_telling_temperature(first_draws))
    return engine.transcript


def _send_each_path(engine: Engine, prompts: Prompts, seeds: random.Random, temperature: float) -> None:
    samplers = engine.transcript.evidence["samplers"] = {}
    for step, parameters in PATHS.items():
        # The requests have one prompt, so that it shows if they share their random numbers.
        request = replace(prompts.cut(3, PATH_DRAWS), sampling={"temperature": temperature, "logprobs": None})
        engine.new_steps()
        for _ in range(2):
            own_seeds = [{"seed": seeds.getrandbits(31)} if "seed" in parameters else {} for _ in range(PATH_REQUESTS)]
            engine.generate(
                step, [replace(request, sampling=request.sampling | parameters | each) for each in own_seeds]
            )
        samplers[step] = list(dict.fromkeys(name for each in engine.new_steps() or () for name in each.samplers))


def _most_telling_temperature(batch: Batch) -> float:
    """The temperature at which this model's draws say most about the temperature, by the engine's own logprobs.

    That is where the scaled logits vary most. A flat model needs a low temperature for it, and a sure one a high one.
    """
    rows = [
        [value for _, value in row] for output in batch.outputs for each in output.completions for row in each.logprobs
    ]
    best = [sorted(filter(math.isfinite, row))[-5:] for row in rows]

    def variance(row: list[float], temperature: float) -> float:
        logits = [(value - row[-1]) / temperature for value in row]
        weights = list(map(math.exp, logits))
        mean, mean_square = (sum(w * x**power for w, x in zip(weights, logits)) / sum(weights) for power in (1, 2))
        return mean_square - mean**2

    # The engine gives only its best few tokens. Among more of them, a somewhat higher temperature tells as much.
    told = {each: sum(variance(row, each) for row in best if row) for each in PATH_TEMPERATURES}
    return max(each for each, amount in told.items() if amount >= 0.7 * max(told.values()))


def _send_bad_words(engine: Engine, prompts: Prompts) -> None:
    tokenizer, word = engine.tokenizer(), _common_word(engine)
    for step, tokens in ((BAD_WORD, [word]), (BAD_PHRASE, [word, word])):
        text = tokenizer.decode(tokens).lstrip()
        # vLLM forbids the text's tokens, and those of the text after a space if there are as many.
        bare, spaced = (tokenizer.encode(space + text, add_special_tokens=False) for space in ("", " "))
        if tokens == bare or (tokens == spaced and len(bare) == len(spaced)):
            forbidden = prompts.short(6, logit_bias={str(word): FORCING_BIAS}, bad_words=[text])
            engine.generate(step, [prompts.short(6), forbidden])
        else:
            engine.transcript.steps_not_run[step] = f"the tokenizer does not give {text!r} the tokens {tokens}"


def _common_word(engine: Engine) -> int:
    return int(engine.tokenizer().encode("of the", add_special_tokens=False)[-1])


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
    tokenizer, word = engine.tokenizer(), _common_word(engine)
    # The stop string starts inside the first token and ends inside the third.
    stop = tokenizer.decode([word] * TOKENS_UNTIL_STOP)[len(tokenizer.decode([word])) - 1 : -1]
    bias = {str(word): FORCING_BIAS}
    return [
        prompts.short(8, logit_bias=bias),
        prompts.short(8, logit_bias=bias, stop=[stop]),
        prompts.short(12, logit_bias=bias, stop_token_ids=[word], min_tokens=5),
        prompts.short(8),
    ]
