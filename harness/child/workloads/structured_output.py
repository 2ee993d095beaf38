"""The `structured_output` workload. Its prompts are prose, which no model goes on with in these forms."""

from __future__ import annotations

import dataclasses

from ..protocol.requests import Request
from .engine import Engine, Generated

CONSTRAINED = "beside a free request"
MIXED = "beside a prefill"

FIELDS: dict[str, list[object]] = {"colour": ["red", "green"], "count": [7, 42], "ok": [True, False]}
"""Few documents fit, so the judge can list them."""
SCHEMA = {
    "type": "object",
    "properties": {name: {"enum": values} for name, values in FIELDS.items()},
    "required": list(FIELDS),
    "additionalProperties": False,
}
REGEX = "(ZX|QV)-[0-9]{4}#[a-c]{2}"
CHOICES = ["Zanzibar!", "Quito?", "Xi'an;"]
NEW_TOKENS = {"json": 48, "regex": 16, "choice": 16}


def run(engine: Engine, seed: int) -> Generated:
    prompts = engine.prompts(seed + 2)
    free = prompts.short(12)
    greedy = [_constrained(free, form, temperature=0) for form in NEW_TOKENS]
    # So hot that any token which the mask lets through is soon drawn.
    hot = [_constrained(prompts.short(48), form, temperature=2) for form in NEW_TOKENS]
    return engine.generate([(CONSTRAINED, [greedy[0], free, *greedy[1:]]), (MIXED, [*hot, prompts.long()])])


def _constrained(request: Request, form: str, temperature: float) -> Request:
    constraint = {form: {"json": SCHEMA, "regex": REGEX, "choice": CHOICES}[form]}
    # The mask comes before the logprobs, which then have no reference.
    sampling = {"structured_outputs": constraint, "temperature": temperature, "ignore_eos": False, "logprobs": None}
    return dataclasses.replace(request, new_tokens=NEW_TOKENS[form], sampling=sampling)
