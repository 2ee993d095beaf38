"""Checks generated text on its face: its count, its length, and that its numbers are numbers."""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from harness.child.protocol.helpers import Question
from harness.child.protocol.requests import CACHE_SALT, WITHOUT_LOGPROBS, Completion, Output, Request
from harness.child.workloads.engine import Generated
from harness.run.check import Check

TIE = 1e-3
"""Logprobs this close count as equal when the engine picks its best."""
_NOT_ITS_OWN_BEST = "greedy decoding chose a token that the engine's own logprobs do not put first"
_ENDING_EARLY = {"stop", "stop_token_ids", "structured_outputs"}


@dataclass(frozen=True)
class Sample:
    """One request with what the engine made of it."""

    step: str
    request: Request
    prompt: list[int]
    tokens: list[int]
    logprobs: list[dict[int, float]]
    """For each token, the engine's best few. Empty where they were not asked for."""
    text: str = ""
    finish_reason: str | None = None
    number: int = 0
    """Of its request, among those of the step."""

    @property
    def is_greedy(self) -> bool:
        """Whether each token must be the model's best."""
        return self.request.sampling.keys() <= {CACHE_SALT, *WITHOUT_LOGPROBS}

    def question(self) -> Question:
        rows = self.logprobs or [{} for _ in self.tokens]
        biased = [int(token) for token in self.request.sampling.get("logit_bias", ())]
        asked = [sorted({token, *row, *biased}) for token, row in zip(self.tokens, rows, strict=True)]
        return Question(self.prompt, self.tokens, asked, self.request.adapter, self.request.medium)


class Malformed(Exception):
    """The output is wrong on its face."""

    def __init__(self, step: str, problem: str, check: Check) -> None:
        super().__init__(f"{step}: {problem}")
        self.step = step
        self.problem = problem
        self.check = check


def samples(generated: Generated) -> list[Sample]:
    """One for each completion, and one for each prompt whose logprobs were asked for. Raises `Malformed`."""
    found = []
    numbers: dict[str, Iterator[int]] = collections.defaultdict(itertools.count)
    for call in generated.calls:
        if len(call.outputs) != len(call.requests):
            problem = f"{len(call.requests)} requests gave {len(call.outputs)} outputs"
            raise Malformed(call.step, problem, _form(generated, call.step))
        for request, output in zip(call.requests, call.outputs, strict=True):
            number = next(numbers[call.step])
            found += [
                replace(each, number=number) for each in _of_output(call.step, number, request, output, generated)
            ]
    return found


def _of_output(step: str, number: int, request: Request, output: Output, generated: Generated) -> list[Sample]:
    if not output.prompt or output.prompt != (request.prompt or output.prompt):
        check = Check("check_prompt(results[{}], {})", (number, request.prompt), number, divisible=False)
        raise Malformed(step, "an output does not have its own request's prompt", check)
    count = request.sampling.get("n", 1)
    if len(output.completions) != count:
        problem = f"a request has {len(output.completions)} completions, not {count}"
        raise Malformed(step, problem, _form(generated, step, number))
    found = [_of_completion(step, request, output.prompt, completion) for completion in output.completions]
    logprobs = request.parameters(generated.logprobs)["logprobs"]
    flaws = [flaw for sample in found for flaw in (*_length_flaws(sample), *_flaws(sample, logprobs, generated))]
    if "prompt_logprobs" in request.sampling:
        found.append(
            Sample(step, request, output.prompt[:1], output.prompt[1:], list(map(dict, output.prompt_logprobs)))
        )
        flaws += _flaws(found[-1], request.sampling["prompt_logprobs"], generated)
    if flaws and flaws[0] == _NOT_ITS_OWN_BEST:
        raise Malformed(step, flaws[0], Check("check_greedy(results[{}])", (number,), number))
    if flaws:
        raise Malformed(step, flaws[0], _form(generated, step, number))
    return found


def _form(generated: Generated, step: str, number: int | None = None) -> Check:
    count = sum(len(call.requests) for call in generated.calls if call.step == step)
    return Check("check_form(results, count={}, vocabulary={})", (count, generated.vocabulary), number)


def _of_completion(step: str, request: Request, prompt: list[int], completion: Completion) -> Sample:
    rows = list(map(dict, completion.logprobs))
    return Sample(step, request, prompt, completion.tokens, rows, completion.text, completion.finish_reason)


def _length_flaws(sample: Sample) -> Iterator[str]:
    most = sample.request.new_tokens
    least = 1 if _ENDING_EARLY & sample.request.sampling.keys() else most
    if not least <= len(sample.tokens) <= most:
        yield f"a prompt of {len(sample.prompt)} tokens gave {len(sample.tokens)} new tokens, not {most}"


def _flaws(sample: Sample, logprobs: int | None, generated: Generated) -> Iterator[str]:
    if logprobs is not None and len(sample.logprobs) != len(sample.tokens):
        yield f"{len(sample.tokens)} tokens came with {len(sample.logprobs)} logprobs"
    for token in (*sample.tokens, *(token for row in sample.logprobs for token in row)):
        if not 0 <= token < generated.vocabulary:
            yield f"the token id {token} is outside the vocabulary"
    for token, row in zip(sample.tokens, sample.logprobs, strict=False):
        if token not in row or len(row) < (logprobs or 0):
            yield "a generated token came without its logprobs"
        elif not all(map(math.isfinite, row.values())):
            yield f"a logprob is not finite: {list(row.values())}"
        elif sample.is_greedy and row[token] < max(row.values()) - TIE:
            yield _NOT_ITS_OWN_BEST
