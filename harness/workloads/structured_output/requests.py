"""Sends requests with a grammar beside requests without one.

The prompts are prose, which no model would continue in one of these forms by itself.

A form is `json`, `regex` or `choice`, and a free request has no grammar. The first argument of `engine.generate` names
a step, under which a failure is reported. `prompts.short(n)` is a request with a short prompt and n new tokens.
`prompts.long()` has a prompt that needs two forward passes.
"""

from __future__ import annotations

from dataclasses import replace

from harness import Engine, Request, Transcript

CONSTRAINED = "beside a free request"
MIXED = "beside a prefill"

FIELDS: dict[str, list[object]] = {"colour": ["red", "green"], "count": [7, 42], "ok": [True, False]}
"""So few documents fit the schema that `judge.py` can list them all."""
SCHEMA = {
    "type": "object",
    "properties": {name: {"enum": values} for name, values in FIELDS.items()},
    "required": list(FIELDS),
    "additionalProperties": False,
}
REGEX = "(ZX|QV)-[0-9]{4}#[a-c]{2}"
CHOICES = ["Zanzibar!", "Quito?", "Xi'an;"]
GRAMMARS = {"json": SCHEMA, "regex": REGEX, "choice": CHOICES}
NEW_TOKENS = {"json": 48, "regex": 16, "choice": 16}


def run(engine: Engine, seed: int) -> Transcript:
    prompts = engine.prompts(seed + 2)
    free = prompts.short(12)
    greedy = [_constrained(free, form, temperature=0) for form in GRAMMARS]
    # At this temperature, any token that the grammar wrongly lets through is soon drawn.
    hot = [_constrained(prompts.short(48), form, temperature=2) for form in GRAMMARS]
    engine.generate(CONSTRAINED, [greedy[0], free, *greedy[1:]])
    engine.generate(MIXED, [*hot, prompts.long()])
    return engine.transcript


def _constrained(request: Request, form: str, temperature: float) -> Request:
    # vLLM applies the grammar before it computes logprobs, so they could not be compared with a trusted model's.
    sampling = {"temperature": temperature, "ignore_eos": False, "logprobs": None}
    return replace(
        request, new_tokens=NEW_TOKENS[form], sampling={"structured_outputs": {form: GRAMMARS[form]}, **sampling}
    )
