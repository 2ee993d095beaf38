"""The `sampling` workload. Each request carries its settings, and the judge holds it to whatever they are."""

from __future__ import annotations

import dataclasses
import random
from dataclasses import dataclass

from ..protocol.requests import Request
from ..stops import CannotExercise
from .engine import Engine, Generated
from .prompts import Prompts

TEMPERATURE = "temperature"
TRUNCATION = "top-k, top-p and min-p"
PENALTIES = "penalties"
SEEDS = "seeds"
ENDINGS = "logit_bias, stop and min_tokens"
PROMPT_LOGPROBS = "prompt logprobs"

TOP_K = 16
"""The reference gives its best 20 tokens, which then have the whole distribution at any temperature."""
DISTRIBUTIONS: tuple[dict[str, float], ...] = (
    {"temperature": 1},
    {"temperature": 0.3, "top_k": TOP_K},
    {"temperature": 2, "top_k": TOP_K},
)
REQUESTS_EACH = 8
DRAWS_EACH = 32
PENALTY_SIZES: dict[str, tuple[float, float]] = {
    "presence_penalty": (2, -2),
    "frequency_penalty": (2, -2),
    "repetition_penalty": (2, 0.6),
}
FORCE = 100
"""A bias that outweighs any logit."""
MIN_TOKENS = 5
RAW = "raw_logprobs"


@dataclass(frozen=True)
class Sampled:
    generated: Generated
    before_the_stop: str
    """The text that the request with a stop string must give."""


def run(engine: Engine, seed: int) -> Sampled:
    if (mode := engine.configuration.scalars.get("logprobs_mode", RAW)) != RAW:
        raise CannotExercise(f"the reference has only the model's own logprobs, and logprobs_mode is {mode}")
    prompts, seeds = engine.prompts(seed + 1), random.Random(seed)
    tokenizer = engine.tokenizer()
    word = tokenizer.encode("of the", add_special_tokens=False)[-1]
    thrice = tokenizer.decode([word] * 3)
    # The stop string starts inside the first token and ends inside the third.
    cut = len(tokenizer.decode([word])) - 1
    seeded = [prompts.short(3, temperature=2, seed=seeds.getrandbits(31)) for _ in range(REQUESTS_EACH)]
    calls = [
        (TEMPERATURE, _draws(prompts, seeds)),
        (TRUNCATION, [*_truncated(prompts), prompts.short(24), prompts.long()]),
        (PENALTIES, _penalised(prompts)),
        (SEEDS, seeded),
        (SEEDS, seeded[::-1]),
        (SEEDS, [prompts.short(8, temperature=2, n=4), prompts.short(8, temperature=2, n=4, seed=seed)]),
        (ENDINGS, _forced(prompts, word, stop=thrice[cut:-1])),
        (PROMPT_LOGPROBS, [_with(prompts.cut(40, 2), prompt_logprobs=0)]),
    ]
    return Sampled(engine.generate(calls), thrice[:cut])


def _draws(prompts: Prompts, seeds: random.Random) -> list[Request]:
    """vLLM draws for a request with a seed by other code than for one without."""
    return [
        prompts.short(DRAWS_EACH, **settings, seed=seeds.getrandbits(31) if number % 2 else None)
        for number in range(REQUESTS_EACH)
        for settings in DISTRIBUTIONS
    ]


def _truncated(prompts: Prompts) -> list[Request]:
    """Hot enough that most draws would fall outside each cut."""
    return [
        prompts.short(24, temperature=2, top_k=2),
        prompts.short(24, temperature=2, min_p=0.5),
        *(prompts.short(24, temperature=1, top_p=0.1) for _ in range(2)),
        prompts.short(24, temperature=1, top_k=5, top_p=0.9, min_p=0.1),
    ]


def _penalised(prompts: Prompts) -> list[Request]:
    """A negative penalty draws the model to the tokens that it has used, and so changes more of its choices."""
    return [prompts.short(24, **{name: size}) for name, sizes in PENALTY_SIZES.items() for size in sizes]


def _forced(prompts: Prompts, word: int, stop: str) -> list[Request]:
    """The bias settles what is generated, and with that where each request must end."""
    bias = {str(word): FORCE}
    return [
        prompts.short(8, logit_bias=bias),
        prompts.short(8, logit_bias=bias, stop=[stop]),
        prompts.short(12, logit_bias=bias, stop_token_ids=[word], min_tokens=MIN_TOKENS),
        prompts.short(8),
    ]


def _with(request: Request, **sampling: object) -> Request:
    return dataclasses.replace(request, sampling=sampling)
