"""A script's checks of tokens and logprobs."""

from __future__ import annotations

import math
import multiprocessing
import statistics
from collections.abc import Callable, Iterator
from typing import Any

from .verdict import at_most, expect

LOADED: dict[str, Any] = {}


def check_tokens(results: list[Any], reference: Callable[..., Any], limits: dict[str, float]) -> None:
    """Texts are not compared, since a healthy engine may take either side of a near-tie. All figures are in nats."""
    every_error = []
    for number, output in enumerate(results):
        for prompt, tokens, rows in sequences(output):
            gaps: list[tuple[float, int, int, int]] = []
            errors = [0.0]
            for token, row, true in zip(tokens, rows, reference(number, prompt, tokens, rows)):
                best = max(true, key=true.get)
                gaps.append((true[best] - true.get(token, min(true.values())), len(gaps), best, token))
                if off := [abs(logprob - true[each]) for each, logprob in row.items() if each in true]:
                    errors.append(statistics.median_high(off))
                    every_error += off
            if "max_gap" in limits and gaps:
                gap, at, best, token = max(gaps)
                at_most(f"new token {at} is {token}, and the reference's best {best}. Its gap", limits["max_gap"], gap)
                at_most("the sum of the tokens' gaps", limits["max_request_gap"], sum(each[0] for each in gaps))
            if "max_logprob_error" in limits:
                at_most("the error of a token's logprobs", limits["max_logprob_error"], max(errors))
    if "mean_logprob_error" in limits:
        at_most("the mean error of the logprobs", limits["mean_logprob_error"], statistics.fmean(every_error or [0]))


def sequences(output: Any) -> Iterator[tuple[list[int], list[int], list[dict[int, float]]]]:
    """Each prompt with the tokens that follow it, and the engine's logprobs at each."""
    prompt = list(output.prompt_token_ids)
    found = [(prompt, list(each.token_ids), each.logprobs) for each in output.outputs]
    if output.prompt_logprobs:
        found.append((prompt[:1], prompt[1:], output.prompt_logprobs[1:]))
    for before, tokens, rows in found:
        yield before, tokens, [{each: row[each].logprob for each in row} for row in rows or [{}] * len(tokens)]


def transformers(model: str, options: dict[str, Any]) -> Callable[..., Any]:
    """Scores the engine's own tokens in float32 on the host, in a process that vLLM has not patched."""

    def reference(number: int, *sequence: Any) -> Any:
        return pool.apply(score_in_float32, (model, options, *sequence))

    pool = multiprocessing.get_context("spawn").Pool(1)
    return reference


def score_in_float32(model: str, options: Any, prompt: list[int], tokens: list[int], rows: Any) -> list[Any]:
    import torch
    from transformers import AutoModelForCausalLM

    if model not in LOADED:
        LOADED[model] = AutoModelForCausalLM.from_pretrained(model, **options).float().requires_grad_(False)
    logits = LOADED[model](torch.tensor([prompt + tokens[:-1]])).logits
    scored = zip(tokens, rows, logits[0, len(prompt) - 1 :].log_softmax(-1))
    return [{each: float(true[each]) for each in (token, *row, int(true.argmax()))} for token, row, true in scored]


def remembered(scores: dict[tuple[int, int], Any]) -> Callable[..., Any]:
    """The reference's logprobs along the tokens that were seen. They hold until the engine takes another way."""

    def reference(number: int, prompt: list[int], tokens: list[int], rows: Any) -> Iterator[Any]:
        for token, (seen, true) in zip(tokens, scores.get((number, len(prompt)), ())):
            yield true
            if token != seen:
                break

    return reference


def check_form(results: list[Any], count: int, vocabulary: int) -> None:
    expect("outputs", count, len(results))
    for output in results:
        sampling = output.request.sampling
        expect("completions", sampling.get("n", 1), len(output.outputs))
        for each in output.outputs:
            may_stop = each.finish_reason == "stop" and {"stop", "stop_token_ids", "structured_outputs"} & set(sampling)
            expect("new tokens", sampling["max_tokens"], len(each.token_ids), bool(may_stop) or None)
        for _, tokens, rows in sequences(output):
            expect("tokens outside the vocabulary", [], [token for token in tokens if not 0 <= token < vocabulary])
            expect("logprobs that are not finite", [], [row for row in rows if not math.isfinite(sum(row.values()))])
            if sampling["logprobs"] is not None:
                expect("tokens with their logprobs", len(tokens), sum(map(dict.__contains__, rows, tokens)))


def check_prompt(output: Any, expected: list[int]) -> None:
    """With none expected, any will do but an empty one."""
    prompt = list(output.prompt_token_ids or ())
    expect("the prompt", expected or "some tokens", prompt, bool(prompt) and prompt == (expected or prompt))


def check_greedy(output: Any) -> None:
    for _, tokens, rows in sequences(output):
        below = [max(row.values()) - row[token] for token, row in zip(tokens, rows)]
        at_most("how far a greedy token is below the engine's own best", 0.001, max(below))
