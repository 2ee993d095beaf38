"""Checks generated text on its face: its count, its length, and that its numbers are numbers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from harness.child.protocol.helpers import Question
from harness.child.workloads.text import Generated

TIE = 1e-3
"""Logprobs this close count as equal when the engine picks its best."""


@dataclass(frozen=True)
class Sample:
    """One request with what the engine made of it."""

    step: str
    prompt: list[int]
    tokens: list[int]
    logprobs: list[dict[int, float]]
    """For each token, the engine's best few. Empty where they were not asked for."""

    def question(self) -> Question:
        rows = self.logprobs or [{} for _ in self.tokens]
        asked = [sorted({token, *row}) for token, row in zip(self.tokens, rows, strict=True)]
        return Question(self.prompt, self.tokens, asked)


class Malformed(Exception):
    """The output is wrong on its face."""

    def __init__(self, step: str, problem: str) -> None:
        super().__init__(f"{step}: {problem}")
        self.step = step


def samples(generated: Generated) -> list[Sample]:
    """Raises `Malformed`."""
    found = []
    for call in generated.calls:
        if len(call.outputs) != len(call.requests):
            raise Malformed(call.step, f"{len(call.requests)} requests gave {len(call.outputs)} outputs")
        for request, output in zip(call.requests, call.outputs, strict=True):
            if output.prompt != request.prompt or len(output.completions) != 1:
                raise Malformed(call.step, "an output is not one completion of its own request's prompt")
            (completion,) = output.completions
            sample = Sample(call.step, request.prompt, completion.tokens, list(map(dict, completion.logprobs)))
            for problem in _flaws(sample, request.new_tokens, generated):
                raise Malformed(call.step, problem)
            found.append(sample)
    return found


def _flaws(sample: Sample, new_tokens: int, generated: Generated) -> Iterator[str]:
    if len(sample.tokens) != new_tokens:
        yield f"a prompt of {len(sample.prompt)} tokens gave {len(sample.tokens)} new tokens, not {new_tokens}"
    if generated.logprobs is not None and len(sample.logprobs) != len(sample.tokens):
        yield f"{len(sample.tokens)} tokens came with {len(sample.logprobs)} logprobs"
    for token in (*sample.tokens, *(token for row in sample.logprobs for token in row)):
        if not 0 <= token < generated.vocabulary:
            yield f"the token id {token} is outside the vocabulary"
    for token, row in zip(sample.tokens, sample.logprobs, strict=False):
        if token not in row or len(row) < (generated.logprobs or 0):
            yield "a generated token came without its logprobs"
        if not all(map(math.isfinite, row.values())):
            yield f"a logprob is not finite: {list(row.values())}"
        if row[token] < max(row.values()) - TIE:
            yield "greedy decoding chose a token that the engine's own logprobs do not put first"
