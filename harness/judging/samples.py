"""Checks the form of generated output, which needs no reference: its count, its length, and its logprobs.

The reference is the trusted model with which the output is compared later. A step is a named group of requests, and a
`Transcript` has all requests with their outputs.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Iterator
from dataclasses import dataclass

from harness.child.protocol.engine import ModelInfo
from harness.child.protocol.reference import Question
from harness.child.protocol.requests import Output, Request
from harness.child.protocol.transcript import Transcript

TIE = 1e-3
"""Two logprobs that are this close count as equal when the engine picks its best token."""

# These sampling parameters cannot change which token is the best one. Any other parameter might.
KEEP_THE_BEST_TOKEN = {
    *("temperature", "top_k", "top_p", "min_p", "seed", "n"),
    *("max_tokens", "stop", "stop_token_ids", "ignore_eos", "include_stop_str_in_output"),
    *("logprobs", "prompt_logprobs", "detokenize", "skip_special_tokens", "cache_salt"),
}
NAME_TOKENS = ("logit_bias", "allowed_token_ids")
MAY_END_A_REQUEST = ("stop", "stop_token_ids", "structured_outputs")


@dataclass(frozen=True)
class Sample:
    """One sequence of tokens from the engine, with the request that asked for it."""

    step: str
    request: Request
    prompt: list[int]
    tokens: list[int]
    logprobs: list[dict[int, float]]
    """For each token, the logprobs of the engine's best few tokens. It is empty if none were asked for."""
    text: str = ""
    finish_reason: str | None = None
    index: int = 0
    """The position of the request among all requests of its step."""
    is_prompt: bool = False
    """Whether `tokens` are those of the prompt, which the engine did not choose, but gave logprobs for."""

    @property
    def is_greedy(self) -> bool:
        """Whether each token must be the model's best one."""
        parameters = self.request.parameters(None)
        is_neutral = parameters.pop("repetition_penalty") == 1
        is_neutral &= not any(value for name, value in parameters.items() if name not in KEEP_THE_BEST_TOKEN)
        return is_neutral and not self.is_prompt and (parameters["temperature"] == 0 or parameters["top_k"] == 1)

    def question(self) -> Question:
        """Asks the reference about each token that the engine chose or gave a logprob for, or the request names."""
        rows = self.logprobs or [{} for _ in self.tokens]
        named = [int(token) for name in NAME_TOKENS for token in self.request.sampling.get(name) or ()]
        asked = [sorted({token, *row, *named}) for token, row in zip(self.tokens, rows)]
        return Question(self.prompt, self.tokens, asked, self.request.adapter, self.request.medium)


class Malformed(Exception):
    """The output is wrong whatever the reference says."""

    def __init__(self, problem: str, step: str, request: int | None = None) -> None:
        super().__init__(problem)
        self.step = step
        self.request = request


def samples_of(transcript: Transcript, model: ModelInfo) -> list[Sample]:
    """A sample for each completion, and for each prompt whose logprobs were asked for. Raises `Malformed`."""
    samples = []
    requests_so_far: collections.Counter[str] = collections.Counter()
    for batch in transcript.batches:
        if len(batch.outputs) != len(batch.requests):
            raise Malformed(f"{len(batch.requests)} requests gave {len(batch.outputs)} outputs", batch.step)
        for request, output in zip(batch.requests, batch.outputs):
            samples += _samples_of_output(batch.step, requests_so_far[batch.step], request, output, model)
            requests_so_far[batch.step] += 1
    return samples


def _samples_of_output(step: str, index: int, request: Request, output: Output, model: ModelInfo) -> list[Sample]:
    """A chat request may have an empty `prompt`, and then any prompt in the output is accepted."""
    if not output.prompt or output.prompt != (request.prompt or output.prompt):
        raise Malformed("an output does not have its own request's prompt", step)
    if request.abort_after is not None and not output.completions:
        return []
    parameters = request.parameters(model.logprobs)
    if len(output.completions) != parameters.get("n", 1):
        raise Malformed(
            f"a request has {len(output.completions)} completions, not {parameters.get('n', 1)}", step, index
        )
    samples, flaws = [], []
    for each in output.completions:
        rows = list(map(dict, each.logprobs))
        samples.append(Sample(step, request, output.prompt, each.tokens, rows, each.text, each.finish_reason, index))
        flaws += [*_length_flaws(samples[-1]), *_token_flaws(samples[-1], parameters["logprobs"], model.vocabulary)]
    if parameters.get("prompt_logprobs") is not None:
        rows = list(map(dict, output.prompt_logprobs))
        samples.append(Sample(step, request, output.prompt[:1], output.prompt[1:], rows, index=index, is_prompt=True))
        flaws += _token_flaws(samples[-1], parameters["prompt_logprobs"], model.vocabulary)
    if flaws:
        raise Malformed(flaws[0], step, index)
    return [sample for sample in samples if sample.tokens]


def _length_flaws(sample: Sample) -> Iterator[str]:
    parameters = sample.request.parameters(None)
    may_end_early = not parameters["ignore_eos"] or any(map(parameters.get, MAY_END_A_REQUEST))
    most = parameters["max_tokens"]
    if not (1 if may_end_early else most) <= len(sample.tokens) <= most:
        yield f"a prompt of {len(sample.prompt)} tokens gave {len(sample.tokens)} new tokens, not {most}"


def _token_flaws(sample: Sample, logprobs: int | None, vocabulary: int) -> Iterator[str]:
    """`logprobs` is the number that was asked for at each position."""
    if (logprobs is not None or sample.logprobs) and len(sample.logprobs) != len(sample.tokens):
        yield f"{len(sample.tokens)} tokens came with {len(sample.logprobs)} logprobs"
    for token in (*sample.tokens, *(token for row in sample.logprobs for token in row)):
        if not 0 <= token < vocabulary:
            yield f"the token id {token} is outside the vocabulary"
    is_greedy = sample.is_greedy
    for token, row in zip(sample.tokens, sample.logprobs):
        if token not in row or len(row) < (logprobs or 0):
            yield "a generated token came without its logprobs"
        elif not all(map(math.isfinite, row.values())):
            yield f"a logprob is not finite: {list(row.values())}"
        elif is_greedy and row[token] < max(row.values()) - TIE:
            yield "greedy decoding chose a token that the engine's own logprobs do not put first"
