"""Checks that each constrained output fits its grammar, and that a free output fits none.

A free output is that of a request without a grammar. A form is `json`, `regex` or `choice`, and a sample is one
generated sequence. `no_proof` says why a pass would prove nothing. `steps_not_run` reports what could not be verified,
with the reason.
"""

from __future__ import annotations

import itertools
import json
import re

from harness import Findings, Sample, ScoredSamples

from .requests import CHOICES, FIELDS, GRAMMARS, REGEX

# Every document that the schema allows, with its keys in any order.
DOCUMENTS = [
    json.dumps(dict(pairs))
    for values in itertools.product(*FIELDS.values())
    for pairs in itertools.permutations(zip(FIELDS, values))
]
JSON_TOKEN = re.compile(r'"[^"]*"?|\w+|\S')


def judge_grammars(scored: ScoredSamples) -> Findings:
    completed_forms = set()
    for sample, _ in scored.pairs:
        form = next(iter(sample.request.sampling.get("structured_outputs", ())), None)
        if form is None:
            if any(_fits(sample.text, each) for each in GRAMMARS):
                return Findings(no_proof=f"the model gives {sample.text!r} unasked")
        elif _fits(sample.text, form):
            completed_forms.add(form)
        elif not (form == "json" and _ran_out_of_tokens(sample)):
            return Findings.wrong_output(f"{sample.text!r} does not fit the {form} that was asked for", sample.step)
    if "json" not in completed_forms:
        return Findings(steps_not_run={"json": "the model wrote white space until its tokens ran out"})
    return Findings()


def _fits(text: str, form: str) -> bool:
    if form == "json":
        return any(_normalised(text) == _normalised(document) for document in DOCUMENTS)
    return bool(re.fullmatch(REGEX, text)) if form == "regex" else text in CHOICES


def _ran_out_of_tokens(sample: Sample) -> bool:
    """JSON allows any amount of white space, and a small model may never stop writing it."""
    start = _normalised(sample.text)
    return sample.finish_reason == "length" and any(_normalised(each).startswith(start) for each in DOCUMENTS)


def _normalised(text: str) -> str:
    """The JSON text with exactly one space between any two of its tokens."""
    return " ".join(JSON_TOKEN.findall(text))
